"""Runs dnsmasq, and gets changed names into it without a pause in its answers."""

import asyncio
import os
import pwd
import re
import shutil
import signal
import socket
import struct
import time
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from covey.agent.network.mesh import programs
from covey.agent.network.mesh.daemons import Daemon
from covey.agent.network.mesh.dns_zone import Difference, Record, Zone, hosts_text, reverse_zones
from covey.agent.network.mesh.keeper import make_public_directory
from covey.agent.network.names import DOMAIN
from covey.common.files import replace_file
from covey.schemas.objects.network import NetworkConfig

PORT = 7753
"""Port 53 is redirected here, so that a resolver or a task can still bind it on all addresses."""

NOERROR, NXDOMAIN = 0, 3

_TTL = 2
_RELOAD_AT = 200
"""dnsmasq scans all its names for each one that it reads from a changed file. A SIGHUP does not."""
_SOUND_HOSTSDIR = (2, 90)
"""Earlier releases do not remove the names of a changed file, or can crash when they do."""
_PATIENCE = 5


class Reply(NamedTuple):
    code: int
    answers: int


class Dnsmasq:
    """It watches a directory of links to the shards, and does not see a shard change.

    So a small change is announced by renewing links, and a large one by a single SIGHUP.
    """

    def __init__(self, run: Path) -> None:
        self._daemon = Daemon("dnsmasq", run, revive=True)
        self._run, self._home = run, run / "dns"
        self._shards, self._links = self._home / "shards", self._home / "hosts"
        self._version: tuple[int, ...] | None = None
        self._address = self._mark = ""

    async def start(self, address: str, config: NetworkConfig, zone: Zone) -> None:
        """Serve exactly this zone. A dnsmasq that runs with the same settings is kept."""
        if self._version is None:
            found = re.search(r"(\d+)\.(\d+)", await programs.run("dnsmasq", "--version"))
            self._version = tuple(map(int, found.groups())) if found else ()
        self._address = address
        if not self._links.exists():
            await self._daemon.stop()  # It would watch the directory that is gone.
        for directory in (self._run, self._home, self._shards, self._links):
            make_public_directory(directory)
        known = {int(name) for name in os.listdir(self._shards) if name.isdigit()}
        texts = {shard: hosts_text(zone.shards[shard]) for shard in known | zone.shards.keys()}
        await asyncio.to_thread(self._write_all, texts, zone.parents)
        if not await self._daemon.start(*self._arguments(config)):
            self._daemon.signal(signal.SIGHUP)
        await self._await_mark()

    async def change(self, zone: Zone, difference: Difference) -> None:
        added, removed = difference.added, difference.removed
        shards = added.keys() | removed.keys() | difference.moved
        if not shards:
            return
        work = sum(len(zone.shards[shard]) + 2 for shard in shards)
        large = difference.new_parents or difference.moved or work > _RELOAD_AT
        if large or not self._is_recent():
            texts = {shard: hosts_text(zone.shards[shard]) for shard in shards}
            await asyncio.to_thread(self._write_all, texts, zone.parents)
            self._daemon.signal(signal.SIGHUP)
            await self._await_mark()
            return
        # Additions go first, so that a name that moves between shards is never in neither.
        grown = {each: zone.shards[each] | removed.get(each, set()) for each in added}
        await self._announce(grown, difference.new_names)
        await self._announce({each: zone.shards[each] for each in removed}, set())

    def forward_to(self, servers: Iterable[str]) -> None:
        for directory in (self._run, self._home):
            make_public_directory(directory)
        _write(self._home / "upstream", "".join(f"nameserver {each}\n" for each in servers))

    async def is_sound(self) -> bool:
        """Whether it has the last change. One that is stuck is stopped."""
        if not self._daemon.pid or not self._links.exists():
            return False
        for _ in range(3):
            if reply := await self.ask(self._mark, 1):
                return reply.answers > 0
        await self._daemon.stop()
        return False

    async def ask(self, name: str, timeout: float) -> Reply | None:
        """Ask for the name's address. None if no reply comes."""
        with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
            client.setblocking(False)
            client.connect((self._address, PORT))
            client.send(query_for(name))
            async with asyncio.timeout(timeout):
                reply = await asyncio.get_running_loop().sock_recv(client, 512)
            return Reply(reply[3] & 0xF, int.from_bytes(reply[6:8])) if len(reply) > 7 else None
        return None

    async def stop(self) -> None:
        shutil.rmtree(self._home, ignore_errors=True)
        await self._daemon.stop()

    def _is_recent(self) -> bool:
        return (self._version or ()) >= _SOUND_HOSTSDIR

    def _arguments(self, config: NetworkConfig) -> list[str]:
        local = (DOMAIN, *reverse_zones(config.task_range), *reverse_zones(config.service_range))
        return [
            "--keep-in-foreground",
            "--conf-file=/dev/null",
            "--no-hosts",
            "--pid-file=",
            "--log-facility=-",
            f"--user={_user()}",
            "--bind-interfaces",
            f"--listen-address={self._address}",
            f"--port={PORT}",
            *(f"--local=/{domain}/" for domain in local),
            f"--local-ttl={_TTL}",
            f"--addn-hosts={self._home / 'parents'}",
            f"--hostsdir={self._links}",
            f"--resolv-file={self._home / 'upstream'}",
            "--strict-order",  # As libc does: a later server may lack the site's private names.
            "--clear-on-reload",
            "--cache-size=10000",
            "--dns-forward-max=1000",
            *(["--max-tcp-connections=200"] if self._is_recent() else []),
        ]

    def _write_all(self, texts: Mapping[int, str], parents: Iterable[str]) -> None:
        """Write what the next SIGHUP is to load."""
        for shard, text in (*texts.items(), ("mark", self._new_mark())):
            _write(self._shards / str(shard), text)
            with suppress(FileExistsError):
                (self._links / str(shard)).symlink_to(f"../shards/{shard}")
        # dnsmasq keeps a parent's name as a pointer into the first name under it, even once that
        # is freed. These come first, and are freed only when everything is.
        anchors = "".join(f"0.0.0.0 _.{parent}\n" for parent in sorted(parents))
        _write(self._home / "parents", anchors)

    async def _announce(self, shards: Mapping[int, set[Record]], new_names: Set[Record]) -> None:
        for left, (shard, records) in enumerate(shards.items(), 1 - len(shards)):
            text = hosts_text(records) + ("" if left else self._new_mark(records & new_names))
            replace_file(self._shards / str(shard), text.encode(), mode=0o644)
            (link := self._links / ".new").unlink(missing_ok=True)
            link.symlink_to(f"../shards/{shard}")
            link.replace(self._links / str(shard))
        if shards:
            await self._await_mark()

    def _new_mark(self, new_names: Set[Record] = frozenset()) -> str:
        """Choose a name that resolves only once dnsmasq has read the last file. Returns its line.

        One that is new in that file needs no line, which saves dnsmasq a scan.
        """
        if new_names:
            self._mark = min(new_names).name
            return ""
        self._mark = f"_{os.urandom(6).hex()}.{DOMAIN}"
        return f"0.0.0.0 {self._mark}\n"

    async def _await_mark(self) -> None:
        self._daemon.trim_log()
        deadline = time.monotonic() + _PATIENCE
        while not ((reply := await self.ask(self._mark, 0.5)) and reply.answers):
            if not self._daemon.pid or time.monotonic() > deadline:
                failure = self._daemon.failure()
                await self._daemon.stop()
                if "in use" in str(failure):
                    raise programs.ProgramFailed(f"{failure}; free {PORT}/udp and {PORT}/tcp")
                raise failure
            await asyncio.sleep(0.002)


def query_for(name: str) -> bytes:
    """The DNS message that asks for its IPv4 address."""
    labels = b"".join(bytes([len(each)]) + each for each in name.encode().split(b"."))
    return struct.pack("!6H", 0, 0x0100, 1, 0, 0, 0) + labels + b"\0\0\1\0\1"


def _write(path: Path, text: str) -> None:
    with suppress(FileNotFoundError):
        if path.read_text() == text:
            return
    replace_file(path, text.encode(), mode=0o644)


def _user() -> str:
    """The package's own user if there is one, since a task that runs as nobody could signal it."""
    with suppress(KeyError):
        return pwd.getpwnam("dnsmasq").pw_name
    return "nobody"
