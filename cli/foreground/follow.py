"""Following a run to its end, with its output or its terminal, and saying how it ended."""

import asyncio
import time
from contextlib import nullcontext, suppress
from functools import partial

from covey.cli.exits import Exit
from covey.cli.foreground.output import RunOutput
from covey.cli.output.tasks import last_lines_text
from covey.cli.output.text import warn
from covey.cli.wait import loop
from covey.cli.wait.loop import Failed
from covey.cli.wait.run import Stall, check_run, exit_code, state_text
from covey.cli.wait.target import WaitTarget
from covey.client import ClientError, Refused
from covey.schemas import Run, RunState, Task, TaskState
from covey.schemas.objects.run import Interactive

_SHORTEST_HOLD, _LONGEST_HOLD = 0.01, 0.25
"""Output changes no object, so it is asked for again: soon after some came, then less often."""
_SECONDS_PER_TASK = 0.001
"""Between lists of a large run's tasks, which would otherwise keep the API busy."""
_MANY_TASKS = 50
_QUIET_SECONDS = 1
"""A shorter wait is not worth a remark."""
_LAST_OUTPUT_SECONDS = 15
"""How long to keep asking for an ended run's output, as while the dispatcher fails over."""


class Follower:
    def __init__(self, target: WaitTarget, run: Run) -> None:
        self._target, self.run = target, run
        self._output = RunOutput(target.client, target.namespace, self.remark)
        self._stall = Stall(target)
        self._waiting, self._waiting_since, self._said = "", time.monotonic(), set[str]()

    def remark(self, text: str) -> None:
        self._output.end_line()
        warn(f"{self._target.label}: {text}")

    async def until_ended(self) -> int:
        """Returns the code to exit with."""
        if interactive := self.run.spec.interactive:
            await self._attach(interactive)
            whole = True
        else:
            whole = await self._copy_output()
        self._output.end_line()
        await self._report()
        if not whole and self.run.status.state is RunState.SUCCEEDED:
            self.remark(
                "it succeeded, but its output here is incomplete. "
                "With -i, a one-off's output comes straight here, and none is lost."
            )
            return Exit.REFUSED
        return exit_code(self.run)

    async def _copy_output(self) -> bool:
        """False if a file or a pipe was to get one task's exact output, and did not."""
        output, hold = self._output, _SHORTEST_HOLD
        while not self.run.finished:
            await self._refresh(hold)
            copied, tasks = output.copied, await self._tasks()
            await output.copy(tasks, prefixed=self._has_many_slots)
            hold = 0 if output.copied > copied else min(2 * hold + _SHORTEST_HOLD, _LONGEST_HOLD)
            if not self.run.finished:
                await self._say_what_waits()
                if len(tasks) > _MANY_TASKS:
                    await asyncio.sleep(len(tasks) * _SECONDS_PER_TASK)
        briefly = self._target.deadline.at_most(_LAST_OUTPUT_SECONDS)
        while output.problems and briefly.left:
            await asyncio.sleep(_LONGEST_HOLD)
            await output.copy(await self._tasks(), prefixed=self._has_many_slots)
        for problem in dict.fromkeys(output.problems):
            self.remark(problem)
        return output.is_whole or self._has_many_slots or output.on_a_terminal

    @property
    def _has_many_slots(self) -> bool:
        return self.run.status.total > 1

    async def _attach(self, interactive: Interactive) -> None:
        from covey.cli.attach import attach  # Other runs need not load it.

        hold, task = _SHORTEST_HOLD, None
        while not (task or self.run.finished):
            await self._refresh(hold)
            hold, tasks = min(2 * hold, _LONGEST_HOLD), await self._tasks()
            if not (task := next(filter(_has_streams, tasks), None)):
                await self._say_what_waits()
        if task:
            client = self._target.client
            # After a failed init step there are no streams, and the run says what went wrong.
            with suppress(Refused) if task.status.state is TaskState.FAILED else nullcontext():
                await attach(client, task, tty=interactive.tty, stdin=interactive.stdin)
        while not self.run.finished:
            await self._refresh(self._target.deadline.hold)

    async def _refresh(self, hold: float) -> None:
        self.run = await self._target.deadline.ask(partial(self._target.changed, self.run, hold))

    async def _tasks(self) -> list[Task]:
        target, metadata = self._target, self.run.metadata
        if not (self.run.status.started_at or self.run.finished):
            return []
        request = partial(target.client.list, Task, namespace=target.namespace, run=metadata.name)
        tasks = await target.deadline.ask(request)
        return [task for task in tasks if task.metadata.owner_uid == metadata.uid]

    async def _say_what_waits(self) -> None:
        status = self.run.status
        held_up = status.reason or status.state is RunState.PENDING
        text = state_text(self.run) if held_up else ""
        text = await self._stall.explained(self.run, text)
        text = text or next(iter(self._output.problems), "")
        if text != self._waiting:
            self._waiting, self._waiting_since = text, time.monotonic()
        elif text not in self._said and time.monotonic() > self._waiting_since + _QUIET_SECONDS:
            self._said.add(text)
            if text:
                self.remark(text)

    async def _report(self) -> None:
        result = check_run(self._target.covey, self.run)
        if isinstance(result, Failed):
            self.remark(
                "\n".join(filter(None, [result.text, *await self._unseen(), result.advice]))
            )
        elif self._has_many_slots:
            self.remark(result.text)

    async def _unseen(self) -> list[str]:
        """The last lines of a failed sidecar or init step, whose output was not copied."""
        target, task = self._target, self.run.failed_task
        if task:
            request = partial(target.client.last_lines, task, namespace=target.namespace)
            with suppress(ClientError):
                lines = await loop.ask_once(request)
                return last_lines_text(task, lines) if lines.sidecar else []
        return []


def _has_streams(task: Task) -> bool:
    status = task.status
    return status.state is TaskState.RUNNING or bool(task.finished and status.started_at)
