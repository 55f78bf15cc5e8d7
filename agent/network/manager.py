"""A node's network: its copy of the table, and its tasks' addresses and attachments."""

import asyncio
from collections.abc import Callable, Sequence

from covey.agent.drivers.base import Unstartable
from covey.agent.network.addresses import AddressPool, capacity, is_in
from covey.agent.network.backends import Backends
from covey.agent.network.base import Attachment, NetworkSetup, NetworkUnavailable
from covey.agent.network.choice import BackendChoice, Mode
from covey.agent.network.files import NetworkFiles
from covey.agent.network.table import Changed, Table
from covey.agent.node.ports import own_addresses
from covey.common.background import first_to_end, wait_for_event
from covey.schemas.errors import CoveyError
from covey.schemas.network import TableChange
from covey.schemas.objects.network import Backend, NodeNetwork
from covey.schemas.objects.task import Cause
from covey.schemas.protocol import NetworkQuery, NodeCheck

_RESOLVE_INTERVAL = 60.0
_ADMISSION_WAIT = 10.0
"""How long a machine that has just booted waits to hear whether it is the node, or a copy."""


class NetworkManager:
    """The `Network` of a real node. Call `open` once the tasks are recovered, then `run`."""

    def __init__(self, backends: Backends, mode: Mode, outbound: str | None = None) -> None:
        self.changed: Callable[[], None] = lambda: None
        """Called when `status` or `applied` may have changed."""
        self.task_changed: Callable[[str], None] = lambda _: None
        self.node_addresses: Sequence[str] = ()
        """Where connections to the node's address arrive."""
        self._backends, self._mode, self._outbound = backends, mode, outbound
        self._node, self._files = backends.node, NetworkFiles(backends.directory)
        stored = self._files.load_table()
        self._table = stored or Table()
        self._pool = AddressPool(self._node, self._files.load_freed())
        self._is_current = False
        """The table is the dispatcher's, and not only the stored one."""
        self._waiting: set[str] = set()
        self._answered = asyncio.Event()
        self._choice = BackendChoice(backends, mode, self._table, self._announce)
        self._mesh, self._engine = self._choice.mesh, self._choice.engine
        self._appliers = self._choice.appliers

    async def open(self) -> None:
        """Choose the back end, so that `status` is true from the first heartbeat."""
        await self._resolve()
        await self._mesh.step(only_open=True)

    async def run(self) -> None:
        """Until cancelled, which leaves traffic flowing."""
        mesh = self._mesh.backend
        if self._subnet and mesh and not mesh.status().subnet:
            # A copy's first handshake would take each peer from the original, for about 15 s.
            await wait_for_event(self._answered, _ADMISSION_WAIT)
        await first_to_end(self._choice.run(), self._keep_resolving())

    def retire(self) -> None:
        """Remove all that the back ends have made, once the tasks have ended."""
        self._choice.retire()

    @property
    def backend(self) -> Backend:
        """The one that new tasks join."""
        return self._choice.backend

    def status(self) -> NodeNetwork:
        return self._choice.status()

    def take(self, change: TableChange, number: int) -> None:
        table, changed, subnet = self._table, Changed(), self._subnet
        had_one = table.known
        table.apply(change, changed)
        if changed or not had_one:
            self._files.save_change(change, table)
        if not self._is_current or subnet != self._subnet:
            self._waiting.update(self._mesh.attachments)  # They may be stranded.
        self._is_current = True
        self._answered.set()
        self._pool.follow(change, number)
        self._choice.note(changed, number, new_subnet=subnet != self._subnet)
        self._wake_tasks()

    @property
    def applied(self) -> int:
        return self._choice.applied

    def settle(self, number: int) -> None:
        self._pool.settled = number
        self._wake_tasks()

    def renew_key(self) -> None:
        self._files.forget_keys()
        self._mesh.reopen()
        self._answered.set()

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
        moved = self._is_current and subnet and address and not is_in(address, subnet)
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
        # An init step's uid is its task's, a dot and its name. It has the task's place meanwhile.
        if not (attachment := self._attachment(uid) or self._attachment(uid.partition(".")[0])):
            raise NetworkUnavailable("the node has lost its record of the task")
        await self._appliers[attachment.backend].connect(attachment.uid, container, pid)

    def _attachment(self, uid: str) -> Attachment | None:
        return self._mesh.attachments.get(uid) or self._engine.attachments.get(uid)

    @property
    def _subnet(self) -> str | None:
        own = self._table.peers.get(self._node)
        return own.subnet if own else None

    def _lacking(self, service: str | None, *, addressed: bool) -> str | None:
        on_mesh, subnet = self.backend is Backend.MESH, self._subnet
        if on_mesh and self._mesh.problem:
            return f"the node's network: {self._mesh.problem}"
        if not self._table.known:
            return "the network's table; a control plane older than this agent sends none"
        if on_mesh and not subnet:
            return "the allocator controller to give the node a subnet"
        if on_mesh and not self._choice.joined:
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

    def _announce(self, uid: str | None) -> None:
        if uid:
            self.task_changed(uid)
        else:
            self._wake_tasks()
            self.changed()

    def _wake_tasks(self) -> None:
        """Later, since a task may be what has called."""
        waiting, self._waiting = self._waiting, set()
        for uid in waiting:
            asyncio.get_running_loop().call_soon(self.task_changed, uid)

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
