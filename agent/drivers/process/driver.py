"""Runs tasks as plain processes, by way of the runner.

A runner outlives an upgrade, since its tasks would end with it. While it has any, new tasks go to
a successor, which runs the upgraded code in a directory of its own.
"""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from covey.agent.drivers.base import Attached, Launch, Observation, Size
from covey.agent.drivers.process.convert import base_environment, environment, start_request
from covey.agent.drivers.process.exec import attach, attach_console
from covey.agent.drivers.process.preflight import check_launch
from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.process.runner.isolation.cgroups import CONTROLLERS
from covey.agent.drivers.process.runner.state import READ_ONLY
from covey.agent.drivers.process.runner_client import RunnerClient
from covey.common.background import first_to_end
from covey.schemas.manifest.models.task import Stop
from covey.schemas.protocol import LogPage, LogQuery

_SUCCESSOR_RETRY = 1.0


class ProcessDriver:
    def __init__(self, directory: Path, best_effort: bool = False) -> None:
        """With `best_effort`, a task runs with a warning where the node cannot confine it."""
        self._directory, self._best_effort = directory, best_effort
        self._base = base_environment(os.environ)
        self._current = RunnerClient(directory)
        self._runners = [self._current]
        self._unopened = RunnerFiles(directory)
        self._put_off: set[str] = set()

    @property
    def enforces_limits(self) -> bool:
        return set(CONTROLLERS).issubset(self._current.enforces)

    @property
    def enforces_read_only(self) -> bool:
        return READ_ONLY in self._current.enforces

    async def open(self, changed: Callable[[str], None]) -> None:
        files, self._runners = RunnerFiles(self._directory), list[RunnerClient]()
        while not self._runners or self._runners[-1].outdated or files.root.exists():
            try:
                self._runners.append(await self._open_runner(files))
            except OSError:
                if not self._runners:
                    raise
                break  # On a full disk, the earlier runner's tasks must still be managed.
            files = files.successor
        self._unopened = files
        self._current = next((r for r in self._runners if not r.outdated), self._runners[-1])
        while self._runners[-1] is not self._current and not self._runners[-1].uids():
            await self._runners.pop().retire(forget=True)
        for runner in self._runners:
            runner.changed = changed

    @staticmethod
    async def _open_runner(files: RunnerFiles) -> RunnerClient:
        runner = RunnerClient(files.agent_directory)
        await runner.open()
        if runner.outdated and runner.idle:
            await runner.retire()
            await runner.open()
        return runner

    async def run(self) -> None:
        await first_to_end(*(runner.run() for runner in self._runners), self._run_late_successor())

    async def _run_late_successor(self) -> None:
        while self._current.outdated:
            await asyncio.sleep(_SUCCESSOR_RETRY)
            try:
                successor = await self._open_runner(self._unopened)
            except OSError:
                continue
            successor.changed, self._current = self._current.changed, successor
            self._runners.append(successor)
            while self._put_off:
                successor.changed(self._put_off.pop())
            await successor.run()
        await asyncio.Future()

    def uids(self) -> Iterable[str]:
        return [uid for runner in self._runners for uid in runner.uids()]

    def observe(self, uid: str) -> Observation | None:
        return self._runner_of(uid).observe(uid)

    async def preflight(self, launch: Launch, progress: Callable[[str], None]) -> None:
        env, enforces = environment(launch, self._base), self._current.enforces
        await asyncio.to_thread(check_launch, launch, env, enforces, best_effort=self._best_effort)

    def start(self, launch: Launch) -> None:
        if launch.interactive and self._current.outdated:
            self._put_off.add(launch.uid)  # That runner may start it with no input.
            return
        request = start_request(
            launch, self._base, best_effort=self._best_effort, can_mount=self.enforces_read_only
        )
        self._runner_of(launch.uid).start(launch.uid, request)

    def renew(self, expiries: Mapping[str, float]) -> None:
        for runner in self._runners:
            if own := {
                uid: when for uid, when in expiries.items() if self._runner_of(uid) is runner
            }:
                runner.fence.renew(own)

    def has_lease(self, uid: str) -> bool:
        return self._runner_of(uid).fence.valid(uid)

    def configure(self, uid: str, stop: Stop) -> None:
        self._runner_of(uid).configure(uid, stop)

    def stop(self, uid: str, delay: timedelta) -> None:
        self._runner_of(uid).stop(uid, delay)

    async def execute(self, uid: str, command: Sequence[str], timeout: timedelta) -> str | None:
        return await self._runner_of(uid).execute(uid, command, timeout)

    async def attach(self, uid: str, command: Sequence[str], terminal: Size | None) -> Attached:
        return await attach(self._runner_of(uid).files, uid, command, terminal)

    async def console(self, uid: str) -> Attached:
        return await attach_console(self._runner_of(uid).files, uid)

    async def read_logs(self, query: LogQuery) -> LogPage:
        return await self._runner_of(query.uid).log_reads.read(query)

    async def remove(self, uid: str) -> None:
        await self._runner_of(uid).remove(uid)

    def _runner_of(self, uid: str) -> RunnerClient:
        return next((runner for runner in self._runners if uid in runner.uids()), self._current)
