"""The network's table, which the dispatcher keeps and every node copies.

See docs/internals/network.md. A port is written as `80/tcp`.
"""

import base64
import socket
import zlib
from dataclasses import field
from functools import lru_cache
from ipaddress import IPv4Network

from covey.schemas.base import adapter, from_json, model
from covey.schemas.objects.network import Backend, NetworkConfig


@model
class Peer:
    """A live node on the mesh. A node's own entry gives it its subnet."""

    address: str
    """An IP address or a host name."""
    subnet: str
    public_key: str | None = None
    mtu: int | None = None


@model
class ServiceRecord:
    address: str | None = None
    """None while the service range has no room for it."""
    aliases: tuple[str, ...] = ()
    allow_from: tuple[str, ...]
    """Each is `NAMESPACE/SERVICE` or `NAMESPACE/*`. The service's own tasks need no entry."""
    published: tuple[str, ...] = ()
    networks: tuple[str, ...] = ()
    """The shared networks that it has joined, sorted. It also accepts whoever is on one of them."""

    def accepts(self, own_key: str, namespace: str, service_key: str | None) -> bool:
        """Whether `allow_from` admits a task of that namespace, and of that service if any."""
        allowed = self.allow_from
        return service_key == own_key or service_key in allowed or f"{namespace}/*" in allowed


@model
class Member:
    """A running task of a service, on a live node."""

    service: str
    """The service's key."""
    node: str
    backend: Backend = Backend.MESH
    address: str
    """On the mesh, a container's own, or its node's address in the subnet for a task on the host's
    network. With the Engine back end, where its node's ports are reached."""
    hostnames: tuple[str, ...] = ()
    """`SERVICE-SLOT`, and the host name that its manifest gives it."""
    ready: bool = False
    """It is to get new connections."""
    ports: tuple[str, ...] | None = None
    """For a task on the host's network, its declared ports. For a container None: all work."""
    published: dict[str, int] = field(default_factory=dict[str, int])
    """By each published port of its service, the port at `address` that it leads to."""


@lru_cache(maxsize=8192)
def container_addresses(subnet: str) -> range:
    """As numbers. The one before them is the node's own. What is not a subnet has none."""
    try:
        network = IPv4Network(subnet)
    except ValueError:
        return range(0)
    return range(int(network.network_address) + 2, int(network.broadcast_address))


def number_of(address: str) -> int | None:
    """None unless it is an IPv4 address in the usual form, which is safe in any rule."""
    try:
        return int.from_bytes(socket.inet_pton(socket.AF_INET, address))
    except (OSError, ValueError):
        return None


def member_key(task_uid: str) -> str:
    """Part of the uid is enough, and a uid is most of a compressed member."""
    return task_uid[:12]


@model
class TableChange:
    """New and changed entries. None removes one."""

    config: NetworkConfig | None = None
    peers: dict[str, Peer | None] = field(default_factory=dict[str, Peer | None])
    services: dict[str, ServiceRecord | None] = field(
        default_factory=dict[str, ServiceRecord | None]
    )
    members: dict[str, Member | None] = field(default_factory=dict[str, Member | None])
    whole: bool = False
    """It is the whole table, so any other entry is removed."""


def pack(change: TableChange) -> str:
    """Compressed, in base64. Every node is sent a change, so its size counts many times."""
    text = adapter(TableChange).serializer.to_json(change, exclude_defaults=True)
    return base64.b64encode(zlib.compress(text)).decode()


def unpack(packed: str) -> TableChange:
    return from_json(TableChange, zlib.decompress(base64.b64decode(packed)))
