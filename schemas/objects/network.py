"""What is stored of the network: its settings, the addresses given out, and who has joined it."""

import re
from enum import StrEnum
from typing import Literal

from covey.schemas.base import model
from covey.schemas.objects.metadata import Metadata

NETWORK = "network"
"""The name of the one `NetworkPlan`."""

NODE_ADDRESS = re.compile(r"[A-Za-z0-9:][A-Za-z0-9.:_-]{0,252}")
"""An IP address or a host name."""
PUBLIC_KEY = re.compile(r"[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=")
"""WireGuard's. A key has only one such form."""


class Backend(StrEnum):
    MESH = "mesh"
    """Routes, nftables and WireGuard. It spans nodes, and needs root."""
    ENGINE = "engine"
    """The Docker Engine's own networks. It spans the containers of one Engine."""


@model
class NetworkConfig:
    """The settings that all nodes of a region share."""

    task_range: str = "10.200.0.0/14"
    """Each node on the mesh gets a subnet of it. A subnet's first address is the node's own."""
    service_range: str = "10.204.0.0/16"
    encrypted: bool = True
    port: int = 7710
    """The UDP port on which nodes reach one another."""


@model
class NetworkPlanSpec:
    config: NetworkConfig
    subnet_prefix: int = 24
    """The length of each node's subnet's prefix."""
    problems: tuple[str, ...] = ()
    """Sentences on what cannot be given an address, each with the setting to change."""
    held_back: str | None = None
    """Why a change of the ranges has to wait."""


@model
class NetworkPlan:
    """The allocator's settings, stored so that no other process needs them."""

    metadata: Metadata
    spec: NetworkPlanSpec


@model
class NodeSubnetSpec:
    subnet: str


@model
class NodeSubnet:
    """Where a node's tasks get their addresses. It has the node's name."""

    metadata: Metadata
    spec: NodeSubnetSpec


@model
class ServiceAddressSpec:
    address: str


@model
class ServiceAddress:
    """The stable address that a service's names lead to. It has the service's key."""

    metadata: Metadata
    spec: ServiceAddressSpec


@model
class NodeNetwork:
    """What an agent says of its network, in every heartbeat."""

    backend: Backend
    problem: str | None = None
    """Why it is not on the mesh, and what to do. None if it is, or if it was told not to be."""
    public_key: str | None = None
    """WireGuard's, in base64."""
    subnet: str | None = None
    """The subnet that it uses now. The allocator keeps to it if the store has lost it."""
    mtu: int | None = None
    """The largest packet that a task can send to another node."""
    wireguard: Literal["kernel", "wireguard-go"] | None = None
    unreachable: tuple[str, ...] = ()
    """Peers that do not answer full-size packets."""
    faults: tuple[str, ...] = ()
    """Sentences on what else does not work, such as a published port that a program holds."""
    warnings: tuple[str, ...] = ()
    """Sentences on what needs attention, though tasks' traffic may well pass."""


@model
class TaskNetwork:
    """How a task has joined the network."""

    backend: Backend
    address: str | None = None
    """A container's own. None on the host's network, and with the Engine back end."""
    private: dict[str, int] | None = None
    """By name, the ports that are not on its node, each with the container's own number."""
