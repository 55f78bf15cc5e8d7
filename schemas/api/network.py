"""`covey network check`: what the API asks the agents, and what it makes of their answers."""

from dataclasses import field
from enum import StrEnum
from typing import Literal

from covey.schemas.base import model

MOST_PEERS_NAMED = 32
"""A node names no more failing peers than this, in a heartbeat or in an answer."""
FIREWALL_FAULT = "The nftables chain"
"""How a fault begins that is about the node's own firewall."""

Unsent = Literal["unresolved", "loopback", "no-route", "firewall"]


@model
class NetworkQuery:
    check: str
    """An id that the nodes of one check share. Their test packets carry it."""
    paths: tuple[str, ...] = ()
    """Without these, the node tests itself and pings every peer over the mesh. With them, it tests
    the paths that the tunnel takes from those peers, which are asked to do the same at once."""


class Cause(StrEnum):
    PORT_BLOCKED = "port-blocked"
    MTU = "mtu"
    ADDRESS = "address"
    TUNNEL = "tunnel"
    FIREWALL = "firewall"
    DNS = "dns"
    OFF_MESH = "off-mesh"
    OLD_AGENT = "old-agent"
    NODE_DOWN = "node-down"
    NO_ANSWER = "no-answer"
    NODE_FAULT = "node-fault"
    RANGE = "range"


@model
class NetworkFinding:
    cause: Cause
    nodes: tuple[str, ...] = ()
    """Where the cure is needed."""
    message: str
    cure: str | None = None
    """None where the message includes it."""
    warning: bool = False
    """It does not make the network unhealthy."""


@model
class NodeCheck:
    """An agent's answer to a `NetworkQuery`."""

    check: str
    pinged: int = 0
    failed: int = 0
    """How many of the peers that it pinged did not answer full-size packets."""
    silent: tuple[str, ...] = ()
    """Some of those that answered nothing."""
    small_only: tuple[str, ...] = ()
    """Some of those that answered small packets."""
    findings: tuple[NetworkFinding, ...] = ()
    """What it found wrong with itself."""
    heard: dict[str, int] = field(default_factory=dict[str, int])
    """By peer, the size of its largest packet that reached the mesh's UDP port here."""
    unsent: dict[str, Unsent] = field(default_factory=dict[str, Unsent])
    """By peer, why nothing could be sent to its address."""


@model
class NetworkCheck:
    healthy: bool
    summary: str
    nodes: int
    """How many the check was about."""
    on_mesh: int
    """Those of them that are ready and on the mesh."""
    pairs: int
    """The pairs of nodes that were tested."""
    failed_pairs: int
    encrypted: bool | None = None
    """None without a mesh."""
    wireguard: dict[str, int] = field(default_factory=dict[str, int])
    """How many nodes use `kernel`, and how many `wireguard-go`."""
    mtu: int | None = None
    """The largest packet that a task on any of them can send."""
    findings: tuple[NetworkFinding, ...] = ()
