"""Keeps this node's containers on the right networks, and their /etc/hosts up to date."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import structlog

from covey.agent.drivers.docker.engine.api import EngineApi, EngineError, Unreachable
from covey.agent.drivers.docker.files import UID_LABEL
from covey.agent.network.base import Attachment, NetworkSetup
from covey.agent.network.engine.files import EngineFiles
from covey.agent.network.engine.firewall import Firewalls
from covey.agent.network.engine.networks import EngineNetworks
from covey.agent.network.engine.placer import Placer
from covey.agent.network.engine.resolution import Resolver
from covey.agent.network.engine.snapshot import Snapshot
from covey.agent.network.engine.topology import Party, Topology, network_name
from covey.agent.network.hosts import LOCALHOST, Hosts, extra_lines
from covey.agent.network.hosts_file import write_hosts
from covey.agent.network.table import Changed, Table
from covey.common.background import cancel, wait_for_event
from covey.schemas.errors import CoveyError
from covey.schemas.network import member_key

log = structlog.get_logger()

_EVENTS = json.dumps(
    {"type": ["network", "container"], "event": ["connect", "disconnect", "start"]}
)
_PATIENCE = 2.0
_RETRY = 1.0
_REST = 8
"""After a pass, the rest is this many times its CPU, so that a batch of starts takes few."""
_UNUSED_SECONDS = 5.0
"""A service that is deleted and applied again at once must not race with its network's removal."""
_NOT_PLACED = "A change of allowFrom has not reached every container. The agent's log says why."
"""It names no service, since a token of any namespace may read it."""


class ContainerNetwork:
    def __init__(
        self,
        engine: EngineApi,
        scope: str,
        files: EngineFiles,
        report: Callable[[list[str], list[str]], None],
    ) -> None:
        """`report` gets the faults and the warnings."""
        self._engine, self._scope, self._files, self._report = engine, scope, files, report
        self._networks = EngineNetworks(engine, scope, files.directory)
        self._placer = Placer(self._networks, Firewalls(engine, files))
        self._table, self._topology = Table(), Topology({})
        self._attachments: Mapping[str, Attachment] = {}
        self._snapshot: Snapshot | None = None
        self._written: dict[str, Hosts | None] = dict.fromkeys(files.tasks())
        """The tasks that have a hosts file, and what is known to be in it."""
        self._unused_since: dict[str, float] = {}
        self._wanted, self._next_pass = asyncio.Event(), asyncio.Event()
        self._soon: asyncio.TimerHandle | None = None
        self._stalled = False
        self._failures: set[str] = set()
        self._busy = asyncio.Lock()
        self._jobs: list[asyncio.Task[None]] = []

    async def apply(
        self, table: Table, attachments: Mapping[str, Attachment], changed: Changed | None
    ) -> None:
        ended = self._attachments.keys() - attachments
        self._table, self._attachments = table, dict(attachments)
        self._topology = Topology(dict(table.services), attachments.values())
        self._jobs = self._jobs or [asyncio.create_task(job()) for job in (self._run, self._follow)]
        for uid in self._written.keys() - attachments:
            del self._written[uid]
            self._files.remove_task(uid)
        if changed is not None and not changed.services:
            if ended:  # Their networks may be unused now.
                self._pass_soon()
            return
        self._wanted.set()
        if self._written and not self._stalled:
            try:
                await asyncio.wait_for(self._next_pass.wait(), _PATIENCE)
            except TimeoutError:
                self._stalled = True
        if self._stalled:  # Names still follow the table, as far as addresses are known.
            self._write_hosts()

    async def prepare(self, task: Attachment) -> NetworkSetup:
        first_lines = _machine_hosts() if task.host_network else LOCALHOST
        first_lines += extra_lines(task.lookups.extra_hosts, None).encode()
        files = self._files.create_task(task.uid, first_lines)
        self._written.setdefault(task.uid, None)
        if task.host_network:
            async with self._busy:
                self._snapshot = await self._networks.look()
                self._write_hosts(task)
            return NetworkSetup(files=files, lookups=task.lookups)
        home = self._topology.home(party := Party.of_task(task))
        if not (self._snapshot and home in self._snapshot.networks):
            await self._networks.ensure(home)
        gated = False
        if self._placer.needs_gate(party, self._topology, self._snapshot):
            async with self._busy:
                gated = await self._placer.firewalls.work()
        network = network_name(self._scope, home)
        return NetworkSetup(files=files, engine_network=network, gated=gated, lookups=task.lookups)

    async def connect(self, task: Attachment, container_id: str, *, started: bool) -> None:
        async with self._busy:
            seen, key = None if started else self._snapshot, member_key(task.uid)
            # Of many that start together, each is in the state that the last one left.
            if not (seen and key in seen.containers and seen.containers[key].id == container_id):
                seen = await self._networks.look()
            if key not in seen.containers:
                raise CoveyError("its container was removed before it could start")
            if not started:  # The rules that an init step was given went with its container.
                self._files.save_rules(task.uid, "")
            container = seen.containers[key]._replace(id=container_id, running=started)
            self._snapshot = await self._placer.place(
                task, container, self._topology, seen, new=True
            )
            self._write_hosts(task)

    async def close(self) -> None:
        await cancel(*self._jobs)
        self._jobs = []

    async def _run(self) -> None:
        while True:
            due = _RETRY if self._stalled else _UNUSED_SECONDS if self._unused_since else None
            await wait_for_event(self._wanted, due)
            async with self._busy:
                self._wanted.clear()
                began = time.thread_time()
                done, self._next_pass = self._next_pass, asyncio.Event()
                try:
                    known, self._failures = self._failures, await self._reconcile()
                    for failure in self._failures - known:
                        log.warning("cannot change a container's networks", error=failure)
                    self._report([_NOT_PLACED] if self._failures else [], self._warnings())
                    self._stalled = bool(self._failures)
                except Exception as error:
                    if not isinstance(error, Unreachable):  # The driver reports that.
                        log.exception("cannot update the Docker Engine's networks")
                    self._stalled = True
                done.set()
            await asyncio.sleep(min(_REST * (time.thread_time() - began), _RETRY))

    def _warnings(self) -> list[str]:
        problem = self._placer.firewalls.problem
        parties = (Party.of_task(t) for t in self._attachments.values() if not t.host_network)
        unguarded = problem and any(map(self._topology.needs_firewall, parties))
        return (
            [f"allowFrom refuses some callers by name only, since {problem}."] if unguarded else []
        )

    def _pass_soon(self) -> None:
        loop = asyncio.get_running_loop()
        if self._soon is None or self._soon.when() <= loop.time():
            self._soon = loop.call_later(_RETRY, self._wanted.set)

    async def _reconcile(self) -> set[str]:
        failures: set[str] = set()
        self._snapshot = seen = await self._networks.look()
        for task in list(self._attachments.values()):
            container = seen.containers.get(member_key(task.uid))
            # A deleted service's containers are about to stop, and keep what they have.
            known = task.client_only or not task.service or task.service in self._table.services
            if container and container.running and known and not task.host_network:
                try:
                    seen = await self._placer.place(task, container, self._topology, seen)
                    self._snapshot = seen
                except Unreachable:
                    raise
                except (CoveyError, EngineError) as error:
                    self._snapshot = seen = await self._networks.look()
                    if member_key(task.uid) in seen.containers:
                        failures.add(f"{task.service}: {error}")
        self._write_hosts()
        await self._sweep(seen)
        return failures

    async def _sweep(self, seen: Snapshot) -> None:
        now = time.monotonic()
        self._unused_since = {
            network.id: self._unused_since.get(network.id, now)
            for segment, network in seen.networks.items()
            if not network.addresses and not self._topology.is_needed(segment)
        }
        due = [id for id, since in self._unused_since.items() if now - since >= _UNUSED_SECONDS]
        await self._networks.remove(due)
        for network in due:  # If the Engine has refused, a later pass starts over.
            del self._unused_since[network]

    async def _follow(self) -> None:
        """Other agents connect their containers too, and no table says when."""
        while True:
            request = self._engine.stream("GET", "/events", filters=_EVENTS, since=int(time.time()))
            with suppress(EngineError):
                async with request as events:
                    self._wanted.set()
                    while event := await events.message():
                        self._take(event["Action"], event["Actor"]["Attributes"])
            await asyncio.sleep(_RETRY)

    def _take(self, action: str, about: Mapping[str, str]) -> None:
        if about.get(UID_LABEL) in self._attachments:
            self._pass_soon()
        elif about.get("name", "").startswith(f"covey-{self._scope}-"):
            known = self._snapshot.containers.values() if self._snapshot else ()
            joins = action == "connect"
            if joins and any(each.running and each.id == about.get("container") for each in known):
                self._wanted.set()
            else:  # A start or an end is in the table first.
                self._pass_soon()

    def _write_hosts(self, only: Attachment | None = None) -> None:
        if self._snapshot is None:
            return
        resolver = Resolver(self._table, self._topology, self._snapshot)
        for task in [only] if only else self._attachments.values():
            # One that waits for its container gets its names from `connect`.
            exists = task.host_network or member_key(task.uid) in self._snapshot.containers
            if not exists or task.uid not in self._written:
                continue
            if (hosts := resolver.hosts(task)) != self._written[task.uid]:
                try:
                    write_hosts(self._files.hosts(task.uid), hosts)
                    self._written[task.uid] = hosts
                except OSError as error:
                    log.warning("cannot write a task's /etc/hosts", task=task.uid, error=str(error))


def _machine_hosts() -> bytes:
    with suppress(OSError):
        return Path("/etc/hosts").read_bytes().rstrip(b"\n") + b"\n"
    return LOCALHOST
