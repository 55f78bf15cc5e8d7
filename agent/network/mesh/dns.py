"""Names on the mesh: the node's dnsmasq, and the files that lead a task to it."""

import asyncio
import shutil
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import structlog

from covey.agent.network.base import Attachment, NetworkUnavailable
from covey.agent.network.mesh import dns_files
from covey.agent.network.mesh.dns_server import NOERROR, NXDOMAIN, PORT, Dnsmasq
from covey.agent.network.mesh.dns_shared import SharedDomains
from covey.agent.network.mesh.dns_tasks import TaskFiles
from covey.agent.network.mesh.dns_zone import Difference, Zone
from covey.agent.network.mesh.keeper import RUN
from covey.agent.network.mesh.node_files import read_node_file
from covey.agent.network.metrics import REPAIRS
from covey.agent.network.table import Changed, Table
from covey.schemas.objects.network import NetworkConfig

__all__ = ["PORT", "Resolver"]

log = structlog.get_logger()


class Resolver:
    """Its methods raise `NetworkUnavailable`."""

    def __init__(self, directory: Path, run: Path = RUN) -> None:
        self._directory, self._run = directory / "dns", run
        self._server, self._zone, self._lock = Dnsmasq(run), Zone(), asyncio.Lock()
        self._address = ""
        self._config: NetworkConfig | None = None
        self._in_step = False
        """dnsmasq has been given all of the zone."""
        self._shared, self._files = SharedDomains(), TaskFiles(self._directory, run)

    async def apply(
        self,
        table: Table,
        attachments: Mapping[str, Attachment],
        changed: Changed | None,
        address: str,
    ) -> None:
        """Return once dnsmasq, at this address of the node's, answers with the table's names."""
        async with self._lock:
            with _as_unavailable():
                tasks = attachments.values()
                if changed is None or (address, table.config) != (self._address, self._config):
                    self._address, self._config, self._zone = address, table.config, Zone()
                    self._shared, self._files.address = SharedDomains(), address
                    shared = self._shared.update(table, tasks, table.services.keys())
                    self._zone.update(table, table.services, shared)
                    self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._read_node()
                    self._files.follow(table, self._zone, attachments, None)
                    await self._start()
                else:
                    shared = self._shared.update(table, tasks, changed.services)
                    difference = self._zone.update(table, changed.services, shared)
                    self._files.follow(table, self._zone, attachments, changed.services)
                    await self._change(difference)

    def files(self, attachment: Attachment, node_address: str) -> dict[str, Path]:
        """What to mount, by its path for the program. Tasks reach the node at that address."""
        with _as_unavailable():
            return self._files.create(attachment, node_address)

    async def repair(self) -> None:
        """Start a dnsmasq that has died or is stuck, and follow the node's resolv.conf."""
        async with self._lock:
            if not self._config:
                return
            with _as_unavailable():
                if not self._in_step or not await self._server.is_sound():
                    log.warning("starting dnsmasq again")
                    REPAIRS.inc()
                    await self._start()
                self._read_node()
        await self._probe_search()
        with _as_unavailable():
            if self._config:
                self._files.refresh()

    async def leave(self) -> None:
        async with self._lock:
            self._config, self._files = None, TaskFiles(self._directory, self._run)
            with _as_unavailable():
                await self._server.stop()
            shutil.rmtree(self._directory, ignore_errors=True)

    async def _start(self) -> None:
        if self._config:
            self._in_step = False
            self._read_node()
            await self._server.start(self._address, self._config, self._zone)
            self._in_step = True
            await self._probe_search()
            self._files.refresh()

    async def _change(self, difference: Difference) -> None:
        if self._in_step:
            self._in_step = False
            with suppress(OSError, NetworkUnavailable):
                await self._server.change(self._zone, difference)
                self._in_step = True
        if not self._in_step:
            REPAIRS.inc()
            await self._start()

    def _read_node(self) -> None:
        text = read_node_file(self._run, "etc/resolv.conf")
        if (node := dns_files.parse_resolv_conf(text, self._address)) != self._files.node:
            self._files.node, self._files.catch_all = node, {}
        self._server.forward_to(node.servers)

    async def _probe_search(self) -> None:
        known = self._files.catch_all
        domains = [each for each in self._files.node.search if each not in known]
        asked = (self._server.ask(f"covey-probe.invalid.{each}", 0.5) for each in domains)
        for domain, reply in zip(domains, await asyncio.gather(*asked), strict=True):
            code = reply.code if reply else None
            if code in (NOERROR, NXDOMAIN):
                known[domain] = code == NOERROR
            if code == NOERROR:
                log.warning(
                    "a search domain of this node answers for every name, so programs that use "
                    "musl must write tasks.SERVICE.NAMESPACE.covey in full",
                    domain=domain,
                )


@contextmanager
def _as_unavailable() -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise NetworkUnavailable(f"names cannot be served: {error}") from None
