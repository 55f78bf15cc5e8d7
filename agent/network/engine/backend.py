"""The Engine back end. It loads its parts only once a container or a published port needs them."""

import asyncio
import hashlib
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from covey.agent.drivers.docker.engine.api import NO_ANSWER, EngineError, Unreachable
from covey.agent.drivers.docker.engine.minimal_client import MinimalEngine
from covey.agent.network.base import Attachment, NetworkSetup
from covey.agent.network.engine.files import EngineFiles
from covey.agent.network.table import Changed, Table
from covey.common.files import replace_file
from covey.schemas.errors import CoveyError
from covey.schemas.objects.network import Backend, NodeNetwork

if TYPE_CHECKING:
    from covey.agent.network.engine.containers import ContainerNetwork
    from covey.agent.network.engine.ports import NodePorts

log = structlog.get_logger()


class EngineBackend:
    def __init__(
        self,
        directory: Path,
        *,
        node: str,
        address: str,
        cluster: str,
        socket: Callable[[], Path | None],
    ) -> None:
        self._files, self._address, self._socket = EngineFiles(directory), address, socket
        self._scope = hashlib.sha256(cluster.encode()).hexdigest()[:10]
        self._table = Table()
        self._attachments: Mapping[str, Attachment] = {}
        self._containers: ContainerNetwork | None = None
        self._ports: NodePorts | None = None
        self._faults: dict[str, Sequence[str]] = {}
        self._warnings: dict[str, Sequence[str]] = {}
        self._changed: Callable[[], None] = lambda: None
        self._used_before = False

    async def open(self, changed: Callable[[], None]) -> None:
        self._changed, self._used_before = changed, self._files.used.exists()
        self._files.faults.unlink(missing_ok=True)

    async def run(self) -> None:
        try:
            await asyncio.Future()
        finally:
            await self._close()

    def status(self) -> NodeNetwork:
        faults, warnings = chain(*self._faults.values()), chain(*self._warnings.values())
        return NodeNetwork(backend=Backend.ENGINE, faults=(*faults,), warnings=(*warnings,))

    async def apply(
        self, table: Table, attachments: Mapping[str, Attachment], changed: Changed | None
    ) -> None:
        self._table, self._attachments = table, attachments
        if self._ports is None and _needs_forwarder(table, attachments, changed):
            from covey.agent.network.engine.ports import NodePorts

            on_faults = partial(self._report, "ports")
            self._ports = NodePorts(self._address, self._files.ports_lock, on_faults)
        if self._ports:
            await self._ports.apply(table, attachments)
        if self._containers:
            await self._containers.apply(table, attachments, changed)
        elif self._used_before:
            with suppress(Unreachable, OSError):
                await self._loaded()

    async def prepare(self, attachment: Attachment) -> NetworkSetup:
        return await (await self._loaded()).prepare(attachment)

    async def connect(self, attachment: Attachment, container: str, pid: int | None) -> None:
        if not attachment.host_network:
            await (await self._loaded()).connect(attachment, container, started=pid is not None)

    async def leave(self) -> None:
        await self._close()
        self._containers, self._ports, self._used_before = None, None, False
        if used := self._files.last_use():
            from covey.agent.network.engine.firewall import Firewalls
            from covey.agent.network.engine.networks import EngineNetworks

            scope, engine = used[0], MinimalEngine(used[1])
            try:
                await Firewalls(engine, self._files).remove()
                await EngineNetworks(engine, scope, self._files.root).remove_unused()
            except EngineError as error:
                raise CoveyError(f"the networks named covey-{scope}-* are left: {error}") from error
            shutil.rmtree(self._files.root, ignore_errors=True)

    async def _loaded(self) -> "ContainerNetwork":
        if self._containers is None:
            if not (socket := self._socket()):
                raise Unreachable(NO_ANSWER)
            from covey.agent.network.engine.containers import ContainerNetwork

            self._files.create(self._scope, socket)
            engine, report = MinimalEngine(socket), partial(self._report, "containers")
            self._containers = ContainerNetwork(engine, self._scope, self._files, report)
            await self._containers.apply(self._table, self._attachments, None)
        return self._containers

    async def _close(self) -> None:
        for part in filter(None, (self._containers, self._ports)):
            await part.close()
        self._files.faults.unlink(missing_ok=True)

    def _report(self, part: str, faults: Sequence[str], warnings: Sequence[str] = ()) -> None:
        before = self.status()
        self._faults[part], self._warnings[part] = faults, warnings
        if (now := self.status()) == before:
            return
        lines = *now.faults, *now.warnings
        for line in set(lines).difference(before.faults, before.warnings):
            log.warning(line)
        with suppress(OSError):
            replace_file(self._files.faults, "\n".join(lines).encode())
        self._changed()


def _needs_forwarder(
    table: Table, attachments: Mapping[str, Attachment], changed: Changed | None
) -> bool:
    keys = table.services if changed is None else changed.services
    return any(table.services[key].published for key in keys if key in table.services) or any(
        port.via for task in attachments.values() for port in task.ports
    )
