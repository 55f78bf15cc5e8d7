"""A node's network: its copy of the table, its tasks' attachments, and the choice of back end."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import structlog

from covey.agent.drivers.base import Unstartable
from covey.agent.network.addresses import AddressPool, capacity, is_in
from covey.agent.network.applier import Applier, Policy
from covey.agent.network.backends import Backends
from covey.agent.network.base import Attachment, NetworkBackend, NetworkSetup, NetworkUnavailable
from covey.agent.network.files import NetworkFiles
from covey.agent.network.table import Changed, Table
from covey.agent.node.ports import own_addresses
from covey.common.background import first_to_end
from covey.schemas.errors import CoveyError
from covey.schemas.network import Peer, TableChange
from covey.schemas.objects.network import Backend, NodeNetwork
from covey.schemas.objects.task import Cause
from covey.schemas.protocol import NetworkQuery, NodeCheck

log = structlog.get_logger()

_RESOLVE_INTERVAL = 60.0


class NetworkManager:
    """The `Network` of a real node. Give it the recovered tasks, `open` it, and keep `run` going.

    A task stays with the back end that it started on, so both can be in use at once.
    """

    def __init__(
        self,
        backends: Backends,
        mode: Literal["auto", "mesh", "engine"],
        outbound: str | None = None,
    ) -> None:
        self.changed: Callable[[], None] = lambda: None
        """Called when `status` or `applied` may have changed."""
        self.task_changed: Callable[[str], None] = lambda _: None
        self.node_addresses: Sequence[str] = ()
        """Where connections to the node's address arrive."""
        self._backends, self._mode, self._outbound = backends, mode, outbound
        self._node, self._files = backends.node, NetworkFiles(backends.directory)
        stored = self._files.load_table()
        self._table, self._has_table = stored or Table(), stored is not None
        self._pool = AddressPool(self._node, self._files.load_freed())
        self._number = self._subnet_since = 0
        self._joined = self._retired = False
        self._publishes = any(record.published for record in self._table.services.values())
        self._waiting: set[str] = set()
        self._logged: tuple[str | None, ...] = (None, None)
        mesh = Policy(
            make=self._make_mesh,
            mark=self._files.mark(Backend.MESH),
            wanted=lambda: mode != "engine" and not self._retired,
            can_apply=lambda: self._table.config is not None,
            gives_up=lambda: not (self._joined or self._mesh.attachments),
        )
        engine = Policy(
            make=self._make_engine,
            mark=self._files.mark(Backend.ENGINE),
            wanted=self._wants_engine,
        )
        self._mesh = Applier(mesh, self._table, self._announce)
        self._engine = Applier(engine, self._table, self._announce)
        self._appliers = {Backend.MESH: self._mesh, Backend.ENGINE: self._engine}

    async def open(self) -> None:
        """Choose the back end, so that `status` is true from the first heartbeat."""
        await self._resolve()
        await self._mesh.step(only_open=True)

    async def run(self) -> None:
        """Until cancelled, which leaves traffic flowing."""
        await first_to_end(self._mesh.run(), self._engine.run(), self._keep_resolving())

    def retire(self) -> None:
        """Remove all that the back ends have made, once the tasks have ended."""
        self._retired = True
        self._mesh.wake()
        self._engine.wake()

    @property
    def backend(self) -> Backend:
        """The one that new tasks join. A node with tasks on the mesh never falls back."""
        mesh = self._mesh
        fell_back = mesh.problem and not (self._mode == "mesh" or self._joined or mesh.attachments)
        return Backend.ENGINE if self._mode == "engine" or fell_back else Backend.MESH

    def status(self) -> NodeNetwork:
        backend, own = self.backend, self._own
        applier = self._appliers[backend]
        status = applier.backend.status() if applier.backend else NodeNetwork(backend=backend)
        if own and applier is self._mesh and applier.attachments and not applier.backend:
            # What an earlier agent made may still carry traffic, so the peers are to keep it.
            status = replace(status, public_key=own.public_key, subnet=own.subnet, mtu=own.mtu)
        if self._mode != "engine" and self._mesh.problem and not self._joined:
            status = replace(status, problem=self._mesh.problem)
        if applier.problem and applier.problem != status.problem:
            status = replace(status, faults=(*status.faults, applier.problem))
        return status

    def take(self, change: TableChange, number: int) -> None:
        table, changed, subnet = self._table, Changed(), self._subnet
        table.apply(change, changed)
        if changed or not self._has_table:
            self._files.save_change(change, table)
        first, self._number, self._has_table = not self._number, number, True
        self._pool.follow(change, number)
        records = filter(None, map(table.services.get, changed.services))
        self._publishes = self._publishes or any(record.published for record in records)
        if subnet != self._subnet:
            self._subnet_since = number
        if first or subnet != self._subnet:
            self._waiting.update(self._mesh.attachments)  # They may be stranded.
        for applier in self._appliers.values():
            applier.note(changed, number)
        self._wake_tasks()

    @property
    def applied(self) -> int:
        in_use = (
            self._appliers[self.backend],
            *(a for a in self._appliers.values() if a.attachments),
        )
        return max(min((a.applied for a in in_use if a.needed), default=self._number), 0)

    def settle(self, number: int) -> None:
        self._pool.settled = number
        self._wake_tasks()

    async def check(self, query: NetworkQuery) -> NodeCheck:
        if self.backend is not Backend.MESH:
            raise CoveyError("it is not on the mesh")
        from covey.agent.network.mesh.diagnostics import check_node

        return await check_node(self._node, self._table, query)

    def why_waiting(self, uid: str, service: str | None, *, addressed: bool) -> str | None:
        """Why a task cannot be attached yet. `task_changed` says when to ask again.

        Raises `Unstartable` if it needs an address, and the node's tasks hold them all.
        """
        if reason := self._lacking(service, addressed=addressed):
            self._waiting.add(uid)
        return reason and f"waiting for {reason}"

    def next_address(self) -> str | None:
        return self._subnet and self._pool.next_in(self._subnet)

    def is_stranded(self, attachment: Attachment) -> bool:
        """Whether the task has lost its place on the mesh for good, and must be replaced."""
        if attachment.backend is not Backend.MESH:
            return False
        subnet, address = self._subnet, attachment.address
        moved = self._number and subnet and address and not is_in(address, subnet)
        return self._mode == "engine" or bool(moved)

    def follow(self, uid: str, attachment: Attachment | None) -> None:
        """Take a task's attachment, once it is stored. None when the task has ended."""
        before = self._attachment(uid)
        if attachment == before:
            return
        if attachment:
            self._appliers[attachment.backend].hold(attachment)
            if attachment.address:
                self._pool.hold(attachment.address)
        elif before:
            self._appliers[before.backend].release(uid)
            if before.address:
                self._pool.free(before.address)
                self._files.save_freed(self._pool.freed)
            self._announce(None)

    def setup_of(self, attachment: Attachment) -> NetworkSetup | str | None:
        """What the task starts with, or what delays that, or None. Raises `Unstartable`."""
        setup = self._appliers[attachment.backend].setup_of(attachment.uid)
        if isinstance(setup, CoveyError):
            raise Unstartable(f"cannot join it to the network: {setup}", Cause.NODE)
        if not isinstance(setup, NetworkSetup):
            self._waiting.add(attachment.uid)
        return setup

    async def connect(self, uid: str, container: str, pid: int | None) -> None:
        """Waits until the back end works. Raises `NetworkUnavailable` if this container fails."""
        if not (attachment := self._attachment(uid)):
            raise NetworkUnavailable("the node has lost its record of the task")
        await self._appliers[attachment.backend].connect(uid, container, pid)

    def _attachment(self, uid: str) -> Attachment | None:
        return self._mesh.attachments.get(uid) or self._engine.attachments.get(uid)

    @property
    def _own(self) -> Peer | None:
        return self._table.peers.get(self._node)

    @property
    def _subnet(self) -> str | None:
        return self._own.subnet if self._own else None

    def _lacking(self, service: str | None, *, addressed: bool) -> str | None:
        on_mesh, subnet = self.backend is Backend.MESH, self._subnet
        if on_mesh and self._mesh.problem:
            return f"the node's network: {self._mesh.problem}"
        if not self._has_table:
            return "the control plane to send the node the network's table"
        if on_mesh and not subnet:
            return "the allocator to give the node a subnet"
        if on_mesh and not self._joined:
            return "the node to join the network"
        if service and service not in self._table.services:
            return "its service to be added to the network"
        if addressed and subnet and not self._pool.next_in(subnet):
            if self._pool.is_full(subnet):
                raise Unstartable(
                    f"the node's subnet {subnet} is full, with {capacity(subnet)} containers; "
                    "add a node, or lower the allocator's COVEY_SUBNET_PREFIX",
                    Cause.NODE,
                )
            return "a free address, until every node has dropped an earlier task's"
        return None

    def _wants_engine(self) -> bool:
        """It is not loaded before there is a container, or a port to publish."""
        used = self._publishes or self._engine.backend is not None
        kept = used or self._files.mark(Backend.ENGINE).exists()
        chosen = self.backend is Backend.ENGINE
        return kept and chosen and not self._retired

    async def _make_mesh(self) -> NetworkBackend:
        if self._mesh.needed and not self._mesh.attachments:
            await self._backends.check_gate()
        return self._backends.make(Backend.MESH)

    async def _make_engine(self) -> NetworkBackend:
        return self._backends.make(Backend.ENGINE)

    def _announce(self, uid: str | None) -> None:
        if uid:
            self.task_changed(uid)
            return
        mesh = self._mesh
        if not self._joined and self._subnet and mesh.backend and not mesh.problem:
            self._joined = mesh.applied >= self._subnet_since
        problems, logged = (mesh.problem, self._engine.problem), self._logged
        if problems != logged:
            self._logged = problems
            self._engine.wake()
            for problem in filter(None, set(problems) - set(logged)):
                fell_back = problem == mesh.problem and not self._joined
                what = "this node is not on the mesh" if fell_back else "the network has a fault"
                log.warning(what, reason=problem)
        self._wake_tasks()
        self.changed()

    def _wake_tasks(self) -> None:
        """Later, since a task may be what has called."""
        waiting, self._waiting = self._waiting, set()
        for uid in waiting:
            asyncio.get_running_loop().call_soon(partial(self.task_changed, uid))

    async def _resolve(self) -> None:
        found = await own_addresses(self._backends.address, self._outbound)
        if found and sorted(found) != self.node_addresses:
            self.node_addresses = sorted(found)
            self._waiting.update(self._mesh.attachments, self._engine.attachments)
            self._wake_tasks()

    async def _keep_resolving(self) -> None:
        while True:
            await asyncio.sleep(_RESOLVE_INTERVAL)
            await self._resolve()
