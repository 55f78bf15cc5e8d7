"""The `NetworkBackend` protocol, and the types that pass between a node's tasks and a back end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from covey.agent.network.table import Changed, Table
from covey.schemas.base import model
from covey.schemas.errors import CoveyError
from covey.schemas.objects.network import Backend, NodeNetwork


class NetworkUnavailable(CoveyError):
    """The back end cannot be used on this node. The message says why, and what to do."""


@model
class HostPort:
    """A container's port that is on its node."""

    host: int
    container: int
    protocol: Literal["tcp", "udp"]
    address: str
    """An IP address of the node, or 0.0.0.0 for all of them."""
    via: str | None = None
    """With the Engine back end, for a port that was private when its container was made: the
    address where the Engine has bound `host`. The agent forwards `address` to that."""


@model
class Lookups:
    """What a task's manifest says about looking names up. What is empty is the node's."""

    extra_hosts: dict[str, str] = field(default_factory=dict[str, str])
    servers: tuple[str, ...] = ()
    search: tuple[str, ...] = ()
    """A dot stands for no domain."""
    options: tuple[str, ...] = ()

    @property
    def sets_resolver(self) -> bool:
        return bool(self.servers or self.search or self.options)


@model
class Attachment:
    """One task's place on the network, from before its first program starts until it has ended."""

    uid: str
    backend: Backend
    namespace: str
    service: str | None = None
    """The key of the service or job that it connects as. With none, it counts as its namespace."""
    client_only: bool = False
    """It is a run's task, so it is never a member of `service`, which need not be in the table."""
    hostname: str | None = None
    host_network: bool = False
    address: str | None = None
    """A container's own, on the mesh."""
    ports: tuple[HostPort, ...] = ()
    """They change in place. For a task on the host's network, those that it binds itself."""
    networks: tuple[str, ...] | None = None
    """For a job's task, the shared networks that it joins. The table has a service's."""
    lookups: Lookups = field(default_factory=Lookups)


@dataclass(frozen=True, slots=True, kw_only=True)
class NetworkSetup:
    """What a task's programs must be started with."""

    files: Mapping[str, Path]
    """By its path for the program, such as /etc/resolv.conf, the file to mount there.

    Each is the task's own, since a container may write to it, as it may to Docker's.
    """
    engine_network: str | None = None
    """The Engine's network to create the container on. None if `connect` makes its link."""
    gated: bool = False
    """Whether the program is to wait at a gate even though it has such a network."""
    lookups: Lookups | None = None
    """If the Engine is to write the container's resolv.conf, what it is to put there."""


class NetworkBackend(Protocol):
    """Every method may be repeated. Only `run`, `status` and `connect` overlap other calls."""

    async def open(self, changed: Callable[[], None]) -> None:
        """Find what an earlier agent made, and disturb no traffic. `changed` announces a `status`.

        Raises `NetworkUnavailable`.
        """
        ...

    async def run(self) -> None:
        """Repair drift and watch the peers, until cancelled. That leaves traffic flowing."""
        ...

    def status(self) -> NodeNetwork: ...

    async def apply(
        self, table: Table, attachments: Mapping[str, Attachment], changed: Changed | None
    ) -> None:
        """Return once new connections follow the table and these attachments, which are by uid.

        What belongs to an attachment that is no longer there is removed. With `changed` None,
        anything may differ. Raises `NetworkUnavailable`, as for a range that overlaps a route.
        """
        ...

    async def prepare(self, attachment: Attachment) -> NetworkSetup:
        """For an attachment that has been applied."""
        ...

    async def connect(self, attachment: Attachment, container: str, pid: int | None) -> None:
        """Join the task's main container to the network, or an init step's before that.

        With an `engine_network`, it is called before the container starts. If the container has a
        gate, it is called with a `pid` while the program waits there.
        """
        ...

    async def leave(self) -> None:
        """Remove all that the back end made on this node."""
        ...
