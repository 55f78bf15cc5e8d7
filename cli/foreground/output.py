"""Copying the output of a run's tasks to this command's stdout and stderr."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import groupby

from covey.cli.output.logs import LineWriter
from covey.cli.task_lookup import has_run
from covey.client import Client, NotFound, Unavailable
from covey.schemas import Task, TaskState
from covey.schemas.objects.task import Slot
from covey.schemas.protocol import LogLine

_MOST_AT_ONCE = 8


@dataclass
class _Log:
    cursor: str | None = None
    problem: str | None = None
    """Why the last read failed."""
    ended: bool = False
    has_gap: bool = False


class RunOutput:
    """Each call of `copy` goes on where the last one stopped."""

    def __init__(self, client: Client, namespace: str, remark: Callable[[str], None]) -> None:
        self._client, self._namespace, self._remark = client, namespace, remark
        self._writers = {stream: LineWriter(timestamps=False) for stream in ("stdout", "stderr")}
        self._logs: dict[str, _Log] = {}
        self._latest: dict[Slot, Task] = {}
        self._reading = asyncio.Semaphore(_MOST_AT_ONCE)
        self.on_a_terminal = sys.stdout.isatty()
        self.copied = 0
        """How many lines so far."""

    @property
    def problems(self) -> list[str]:
        """Why logs could not be read, where another try may help."""
        return [log.problem for log in self._logs.values() if log.problem and not log.ended]

    @property
    def is_whole(self) -> bool:
        """Whether some slot's last attempt was copied, and each to its end with no gap."""
        logs = [self._logs[task.metadata.name] for task in self._latest.values()]
        return bool(logs) and all(log.ended and not log.has_gap for log in logs)

    async def copy(self, tasks: Sequence[Task], *, prefixed: bool) -> None:
        for writer in self._writers.values():
            writer.named = prefixed
        slots: dict[Slot, list[Task]] = {}
        for task in sorted(filter(has_run, tasks), key=lambda task: task.spec.epoch):
            if not self._logs.get(task.metadata.name, _Log()).ended:
                slots.setdefault(task.slot, []).append(task)
        await asyncio.gather(*map(self._copy_slot, slots.values()))

    def end_line(self) -> None:
        """So that a remark, or the shell's prompt, starts on a line of its own."""
        self._writers["stdout"].break_line()
        with redirect_stdout(sys.stderr):
            self._writers["stderr"].break_line(always=sys.stderr.isatty())

    async def _copy_slot(self, attempts: list[Task]) -> None:
        async with self._reading:
            for task in attempts:
                if task.metadata.name not in self._logs:
                    self._announce(task)
                log = self._logs.setdefault(task.metadata.name, _Log())
                self._latest[task.slot] = task
                if task.status.lost or task.status.state is TaskState.ORPHANED:
                    log.problem = None  # Asking its node would only keep other reads waiting.
                else:
                    await self._copy_task(task, log)

    def _announce(self, task: Task) -> None:
        if earlier := self._latest.get(task.slot):
            reason = earlier.status.reason or earlier.status.state
            self._remark(f"retrying as {task.metadata.name}. {earlier.metadata.name}: {reason}")

    async def _copy_task(self, task: Task, log: _Log) -> None:
        name, more = task.metadata.name, True
        try:
            while more:
                page = await self._client.logs(name, namespace=self._namespace, cursor=log.cursor)
                if page.gap:
                    log.has_gap = True
                    self._remark(f"{name}: {page.gap}")
                log.cursor, more = page.cursor or log.cursor, page.more
                self._write(name, page.lines, flush=not more)
            log.problem, log.ended = None, task.finished
        except Unavailable as error:
            log.problem = str(error)
        except NotFound:
            log.ended = log.has_gap = True
            self._remark(f"{name} was deleted, with any unread output")

    def _write(self, task: str, lines: Sequence[LogLine], *, flush: bool) -> None:
        self.copied += len(lines)
        for stream, some in groupby(lines, key=lambda line: line.stream):
            with redirect_stdout(getattr(sys, stream)):
                self._writers[stream].write(task, some)
        for stream, writer in self._writers.items() if flush else ():
            with redirect_stdout(getattr(sys, stream)):
                writer.flush()
