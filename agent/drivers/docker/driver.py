"""Runs tasks as containers. The Engine keeps them, their exit codes and their logs."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import structlog

from covey.agent.drivers.base import (
    Attached,
    Connect,
    DriverUnavailable,
    End,
    Launch,
    Observation,
    Size,
)
from covey.agent.drivers.docker.containers.console import Consoles
from covey.agent.drivers.docker.containers.launcher import Launcher
from covey.agent.drivers.docker.containers.records import (
    ContainerRecord,
    ContainerRecords,
    same_task,
)
from covey.agent.drivers.docker.containers.states import unstartable
from covey.agent.drivers.docker.containers.tracker import Tracker
from covey.agent.drivers.docker.engine.api import EngineError
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.exec import ContainerExec, run_check
from covey.agent.drivers.docker.fence.leases import ContainerFence
from covey.agent.drivers.docker.files import UID_LABEL, DockerFiles, owned_by
from covey.agent.drivers.docker.logs import ContainerLogs
from covey.agent.drivers.docker.volumes.pause import resume
from covey.agent.drivers.shared.commands import NOT_RUNNING
from covey.agent.drivers.shared.system import process_table
from covey.common.background import cancel, first_to_end
from covey.schemas.errors import CoveyError
from covey.schemas.manifest.models.task import Stop
from covey.schemas.protocol import LogPage, LogQuery

log = structlog.get_logger()

_OPEN_TIMEOUT = 15.0
_RETRY = 1.0


class DockerDriver:
    def __init__(self, directory: Path, *, socket: Path, connect: Connect | None = None) -> None:
        self._files = files = DockerFiles(directory)
        files.create(socket)
        self._engine = engine = Engine(socket)
        self._logs = ContainerLogs(engine)
        self._boot = boot = process_table().boot()
        self._changed: Callable[[str], None] = lambda _: None
        self._launches: dict[str, asyncio.Task[None]] = {}
        self._records = records = ContainerRecords(files, self._on_change)
        self._fence = ContainerFence(files, engine, boot)
        self._consoles = Consoles(engine, partial(self.stop, delay=timedelta()))
        self._launcher = Launcher(
            engine, files, records, self._fence, connect or _no_network, self._consoles
        )
        self._gates = self._launcher.gates
        self._tracker = Tracker(engine, files, records, self._launches, self._gates.holds)

    async def open(self, changed: Callable[[str], None]) -> None:
        """If the Engine is unreachable, containers are assumed to be as they were last seen."""
        for uid, record in self._records.all.items():
            # Its input was cut when the last agent ended, so even a clean exit is no success.
            if record.interactive and not record.seen.end:
                self._records.update(uid, end=End.STOPPED)
        with suppress(EngineError, TimeoutError):
            async with asyncio.timeout(_OPEN_TIMEOUT):
                await self._tracker.catch_up()
        for uid, record in self._records.all.items():
            if record.seen.gone or not record.id:
                self._fence.forget(uid)
            elif record.seen.end:
                self._fence.stop(record, record.id, 0)
            elif record.leased:
                self._fence.guard(record, record.id)
        self._changed = changed

    async def run(self) -> None:
        try:
            await first_to_end(
                self._tracker.run(), self._fence.run(self._announce), self._recover()
            )
        finally:
            await cancel(*self._launches.values())
            await self._gates.close()
            await self._consoles.close()
            await self._launcher.checks.close()

    def uids(self) -> Iterable[str]:
        return self._records.all.keys()

    def observe(self, uid: str) -> Observation | None:
        if uid not in self._records.all:
            return None
        seen = self._records.all[uid].seen
        return replace(seen, end=End.FENCED) if not seen.end and self._fence.lapsed(uid) else seen

    async def preflight(self, launch: Launch, progress: Callable[[str], None]) -> str:
        return await self._launcher.preflight(launch, progress)

    def start(self, launch: Launch) -> None:
        uid = launch.uid
        if uid in self._records.all:
            return
        if launch.leased and not self._fence.valid(uid):
            self._announce(uid)
            return
        seen = Observation(preparing="starting its container")
        record = ContainerRecord(uid=uid, boot=self._boot, stop=launch.stop, leased=launch.leased)
        self._records.put(replace(record, interactive=launch.interactive, seen=seen))
        earlier = [task for other, task in self._launches.items() if same_task(other, uid)]
        self._launches[uid] = asyncio.create_task(self._launcher.launch(launch, earlier))
        self._launches[uid].add_done_callback(partial(self._on_launched, uid))

    def renew(self, expiries: Mapping[str, float]) -> None:
        self._fence.renew(expiries)

    def has_lease(self, uid: str) -> bool:
        return self._fence.valid(uid)

    def configure(self, uid: str, stop: Stop) -> None:
        record = self._records.all.get(uid)
        if record and record.stop != stop and not (record.seen.end or self._fence.lapsed(uid)):
            self._records.put(replace(record, stop=stop))

    def stop(self, uid: str, delay: timedelta) -> None:
        record = self._records.all.get(uid) or ContainerRecord(uid=uid)
        if record.seen.end:
            return
        if record.id:
            end = End.FENCED if self._fence.lapsed(uid) else End.STOPPED
            if self._gates.is_closed(uid):
                self._gates.kill(record, record.id, end=end)
            else:
                self._fence.stop(record, record.id, delay.total_seconds())
                seen = replace(record.seen, end=end)
                self._records.put(replace(record, seen=seen, stop_asked_at=datetime.now(UTC)))
            return
        if launching := self._launches.get(uid):
            launching.cancel()
        self._records.put(replace(record, seen=Observation(end=End.STOPPED, gone=True)))

    async def execute(self, uid: str, command: Sequence[str], timeout: timedelta) -> str | None:
        container = self._running(uid)
        if container is None:
            return NOT_RUNNING
        return await run_check(self._execution(uid, container, None), command, timeout)

    async def attach(self, uid: str, command: Sequence[str], terminal: Size | None) -> Attached:
        container = self._running(uid)
        if container is None:
            raise CoveyError(NOT_RUNNING)
        execution = self._execution(uid, container, terminal)
        await execution.start(command)
        return execution

    async def console(self, uid: str) -> Attached:
        return self._consoles.lend(uid)

    async def read_logs(self, query: LogQuery) -> LogPage:
        record = self._records.all.get(query.uid)
        return await self._logs.read(record.id if record else None, query)

    async def remove(self, uid: str) -> None:
        record = self._records.all.get(uid)
        if record and not record.seen.gone:
            raise DriverUnavailable("the task's container has yet to end")
        try:
            if record and record.id:
                if found := await self._engine.find(f"/containers/{record.id}/json"):
                    await self._launcher.migrator.discard(found)
            elif record:  # Its container may have been created, though never started.
                for found in await self._engine.containers(owned_by(self._files.owner())):
                    if found["Labels"].get(UID_LABEL) == uid:
                        await self._engine.discard(found["Id"])
        except (EngineError, CoveyError) as error:
            raise DriverUnavailable(str(error)) from error
        await self._consoles.remove(uid)
        self._fence.forget(uid)
        self._gates.remove(uid)
        self._records.delete(uid)

    async def _recover(self) -> None:
        """Finish what an earlier agent left undone, as soon as the Engine answers."""
        left = [path.name for path in self._files.paused.glob("*")]
        while True:
            with suppress(EngineError, OSError):
                await resume(self._engine, self._files, left)
                left = []
                await self._launcher.images.record_earlier_uses()
                await asyncio.Future()
            await asyncio.sleep(_RETRY)

    def _execution(self, uid: str, container: str, terminal: Size | None) -> ContainerExec:
        return ContainerExec(self._engine, container, terminal, self._records.all[uid].withheld)

    def _running(self, uid: str) -> str | None:
        seen = self.observe(uid)
        return self._records.all[uid].id if seen and seen.pid and not seen.end else None

    def _on_launched(self, uid: str, launch: asyncio.Task[None]) -> None:
        del self._launches[uid]
        if not launch.cancelled() and (error := launch.exception()):
            log.error("cannot start a container", task=uid, exc_info=error)
            if uid in self._records.all and not self._records.all[uid].id:
                self._records.observed(uid, unstartable(f"cannot start its container: {error!r}"))
        self._tracker.refresh(uid)

    def _on_change(self, record: ContainerRecord) -> None:
        if record.seen.gone:
            self._fence.forget(record.uid)
            self._gates.abandon(record.uid)
            self._consoles.ended(record.uid, record.seen)
        elif not self._fence.lapsed(record.uid):
            self._fence.configure(record)
        self._announce(record.uid)

    def _announce(self, uid: str) -> None:
        """Call back later, since the supervisor reacts to a change by calling the driver again."""
        asyncio.get_running_loop().call_soon(self._changed, uid)


async def _no_network(uid: str, container: str, pid: int | None) -> None:
    raise CoveyError("the node has no network")
