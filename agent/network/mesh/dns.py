"""Names on the mesh: the node's dnsmasq, and the files that lead a task to it."""

import asyncio
import os
import shutil
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import structlog

from covey.agent.network.base import Attachment, NetworkUnavailable
from covey.agent.network.mesh import dns_files
from covey.agent.network.mesh.dns_server import NOERROR, NXDOMAIN, PORT, Dnsmasq
from covey.agent.network.mesh.dns_zone import Zone
from covey.agent.network.mesh.keeper import RUN, has_keeper
from covey.agent.network.metrics import REPAIRS
from covey.agent.network.names import full_name
from covey.agent.network.table import Changed, Table
from covey.common.files import replace_file
from covey.schemas.names import check_name
from covey.schemas.objects.network import NetworkConfig

__all__ = ["PORT", "Resolver"]

log = structlog.get_logger()

_MOST_STEPS = 200


class Resolver:
    """Its methods raise `NetworkUnavailable`."""

    def __init__(self, directory: Path, run: Path = RUN) -> None:
        self._directory, self._run = directory / "dns", run
        self._server, self._zone, self._lock = Dnsmasq(run), Zone(), asyncio.Lock()
        self._address = ""
        self._config: NetworkConfig | None = None
        self._in_step = False
        """dnsmasq has been given all of the zone."""
        self._node = dns_files.NodeResolvers((), (), ())
        self._catch_all: dict[str, bool] = {}
        """By search domain, whether it answers for names that do not exist."""
        self._tasks: dict[str, Attachment] = {}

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
                gone, self._tasks = self._tasks.keys() - attachments.keys(), {**attachments}
                if changed is None or (address, table.config) != (self._address, self._config):
                    self._address, self._config, self._zone = address, table.config, Zone()
                    self._zone.update(table, table.services)
                    self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                    gone = {each.stem for each in self._directory.glob("*.conf")} - {*attachments}
                    await self._start()
                else:
                    await self._change(table, changed)
                for uid in gone:
                    for path in self._paths(uid):
                        path.unlink(missing_ok=True)

    def files(self, attachment: Attachment) -> dict[str, Path]:
        """What to mount, by its path for the program. The host's network keeps the node's hosts."""
        resolv_conf, hosts = self._paths(attachment.uid)
        with _as_unavailable():
            _overwrite(resolv_conf, self._resolv_conf(attachment.namespace))
            if attachment.host_network:
                return {"/etc/resolv.conf": resolv_conf}
            name = attachment.hostname
            full = name and "." not in name and full_name(name, attachment.namespace)
            # The first name is the one that `hostname -f` gives.
            first = full if full and not self._zone.names_a_service(full.lower()) else None
            _overwrite(hosts, dns_files.hosts(attachment.address, first, name))
        return {"/etc/resolv.conf": resolv_conf, "/etc/hosts": hosts}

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
            self._refresh_tasks()

    async def leave(self) -> None:
        async with self._lock:
            self._config, self._tasks = None, {}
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
            self._refresh_tasks()

    async def _change(self, table: Table, changed: Changed) -> None:
        difference = self._zone.update(table, changed.services)
        if self._in_step:
            self._in_step = False
            with suppress(OSError, NetworkUnavailable):
                await self._server.change(self._zone, difference)
                self._in_step = True
        if not self._in_step:
            REPAIRS.inc()
            await self._start()

    def _read_node(self) -> None:
        node = dns_files.parse_resolv_conf(_node_resolv_conf(self._run), self._address)
        if node != self._node:
            self._node, self._catch_all = node, {}
        self._server.forward_to(node.servers)

    async def _probe_search(self) -> None:
        known = self._catch_all
        domains = [each for each in self._node.search if each not in known]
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

    def _refresh_tasks(self) -> None:
        """Rewrite the tasks' resolv.conf if what they share has changed, even under no agent."""
        shared, written = self._resolv_conf("any").encode(), self._directory / "shared"
        if self._config and not (written.exists() and written.read_bytes() == shared):
            for uid, attachment in self._tasks.items():
                if (path := self._paths(uid)[0]).exists():
                    _overwrite(path, self._resolv_conf(attachment.namespace))
            replace_file(written, shared)

    def _resolv_conf(self, namespace: str) -> str:
        catch_all = any(self._catch_all.values())
        return dns_files.resolv_conf(
            self._address, check_name(namespace), self._node, catch_all=catch_all
        )

    def _paths(self, uid: str) -> tuple[Path, Path]:
        return self._directory / f"{uid}.conf", self._directory / f"{uid}.hosts"


def _node_resolv_conf(run: Path) -> str:
    """An agent in a container has a copy that goes stale, so it looks through the node's init."""
    if has_keeper(run):
        with suppress(OSError):
            return resolve_under(Path("/proc/1/root"), "etc/resolv.conf").read_text(
                errors="replace"
            )
    with suppress(OSError):
        return Path("/etc/resolv.conf").read_text(errors="replace")
    return ""


def resolve_under(root: Path, path: str) -> Path:
    """Follow links as a process with that root would. The kernel would start from this one's."""
    found, left = root, path.split("/")
    for _ in range(_MOST_STEPS):
        if not left:
            return found
        if (part := left.pop(0)) == "..":
            found = found if found == root else found.parent
        elif part not in ("", ".") and (found / part).is_symlink():
            left[:0] = (target := os.readlink(found / part)).split("/")
            found = root if target.startswith("/") else found
        else:
            found /= part
    raise OSError(f"{path} is a loop of links")


def _overwrite(path: Path, text: str) -> None:
    """Write in place, since a mount follows the inode, and so that the file is never empty."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), "w") as file:
        os.fchmod(file.fileno(), 0o644)
        file.write(text)
        file.truncate()


@contextmanager
def _as_unavailable() -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise NetworkUnavailable(f"names cannot be served: {error}") from None
