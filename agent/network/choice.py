"""Which back end a node uses, and what it says of its network."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import structlog

from covey.agent.network.applier import Applier, Policy
from covey.agent.network.backends import Backends
from covey.agent.network.base import NetworkBackend
from covey.agent.network.files import NetworkFiles
from covey.agent.network.table import Changed, Table
from covey.common.background import first_to_end
from covey.schemas.objects.network import Backend, NodeNetwork

log = structlog.get_logger()

Mode = Literal["auto", "mesh", "engine"]

_PATIENCE = 30.0
"""How long a node that was on the mesh keeps trying it, since its machine may still be booting."""


class BackendChoice:
    """A task stays with the back end that it started on, so both can be in use at once."""

    def __init__(
        self, backends: Backends, mode: Mode, table: Table, announce: Callable[[str | None], None]
    ) -> None:
        self.joined = False
        """The mesh has worked, with a subnet, since this agent started."""
        self._backends, self._mode, self._table, self._announce = backends, mode, table, announce
        self._files = files = NetworkFiles(backends.directory)
        self._number = self._subnet_since = 0
        self._retired, self._patient = False, backends.node in table.peers
        self._publishes = any(record.published for record in table.services.values())
        self._logged: set[str | None] = {None}
        mesh = Policy(
            make=self._make_mesh,
            mark=files.mark(Backend.MESH),
            wanted=lambda: mode != "engine" and not self._retired,
            can_apply=lambda: table.config is not None,
            gives_up=lambda: not self._committed,
        )
        engine = Policy(
            make=self._make_engine,
            mark=files.mark(Backend.ENGINE),
            wanted=self._wants_engine,
            can_apply=lambda: table.known,
        )
        self.mesh, self.engine = (Applier(each, table, self._on_news) for each in (mesh, engine))
        self.appliers = {Backend.MESH: self.mesh, Backend.ENGINE: self.engine}

    async def run(self) -> None:
        timer = asyncio.get_running_loop().call_later(_PATIENCE, self._lose_patience)
        try:
            await first_to_end(self.mesh.run(), self.engine.run())
        finally:
            timer.cancel()

    def retire(self) -> None:
        self._retired = True
        self.mesh.wake()
        self.engine.wake()

    def note(self, changed: Changed, number: int, *, new_subnet: bool) -> None:
        self._number = number
        if new_subnet:
            self._subnet_since = number
        records = filter(None, map(self._table.services.get, changed.services))
        self._publishes = self._publishes or any(record.published for record in records)
        for applier in self.appliers.values():
            applier.note(changed, number)

    @property
    def backend(self) -> Backend:
        """The one that new tasks join."""
        fell_back = self.mesh.problem and not (self._mode == "mesh" or self._committed)
        return Backend.ENGINE if self._mode == "engine" or fell_back else Backend.MESH

    @property
    def applied(self) -> int:
        chosen = self.appliers[self.backend]
        in_use = (a for a in self.appliers.values() if a.attachments or (a is chosen and a.needed))
        return max(min((each.applied for each in in_use), default=self._number), 0)

    def status(self) -> NodeNetwork:
        backend, own = self.backend, self._table.peers.get(self._backends.node)
        applier = self.appliers[backend]
        status = applier.backend.status() if applier.backend else NodeNetwork(backend=backend)
        if own and applier is self.mesh and self._committed and not applier.backend:
            # What an earlier agent made may still carry traffic, so the peers are to keep it.
            status = replace(status, public_key=own.public_key, subnet=own.subnet, mtu=own.mtu)
        if self._mode != "engine" and self.mesh.problem and not self.joined:
            status = replace(status, problem=self.mesh.problem)
        if applier.problem and applier.problem != status.problem:
            status = replace(status, faults=(*status.faults, applier.problem))
        return status

    @property
    def _committed(self) -> bool:
        """Whether a failure of the mesh is only tried again."""
        return self.joined or self._patient or bool(self.mesh.attachments)

    def _lose_patience(self) -> None:
        self._patient = False
        self._on_news(None)

    def _wants_engine(self) -> bool:
        """It is not loaded before there is a container, or a port to publish."""
        if self.backend is not Backend.ENGINE or self._retired:
            return False
        loaded = self.engine.backend is not None
        return loaded or self._publishes or self._files.mark(Backend.ENGINE).exists()

    async def _make_mesh(self) -> NetworkBackend:
        if self.mesh.needed and not self.mesh.attachments:
            await self._backends.check_gate()
        return self._backends.make(Backend.MESH)

    async def _make_engine(self) -> NetworkBackend:
        return self._backends.make(Backend.ENGINE)

    def _on_news(self, uid: str | None) -> None:
        mesh = self.mesh
        if mesh.backend and not mesh.problem and self._backends.node in self._table.peers:
            self.joined = self.joined or mesh.applied >= self._subnet_since
        if self.engine.needed != bool(self.engine.backend):
            self.engine.wake()
        logged, self._logged = self._logged, {None, mesh.problem, self.engine.problem}
        for problem in self._logged - logged:
            if problem == mesh.problem and not self.joined:
                log.warning("this node is not on the mesh", reason=problem)
            else:
                log.warning("the network has a fault", reason=problem)
        self._announce(uid)
