"""The commands that users run in this node's tasks. They outlast a session, but not the agent."""

import asyncio
import secrets
from functools import partial

from covey.agent.exec.command import Execution, size_of
from covey.agent.session.workload import Workload
from covey.common.background import cancel
from covey.schemas import CoveyError
from covey.schemas.api.exec import (
    ABANDONED_SECONDS,
    ExecAttach,
    ExecCommand,
    ExecInput,
    ExecQuery,
    ExecRead,
    ExecRefusal,
    ExecState,
)

MOST_AT_ONCE = 100
_CLOSING_SECONDS = 5


class Executions:
    def __init__(self, workload: Workload, abandoned_after: float = ABANDONED_SECONDS) -> None:
        self._workload, self._abandoned_after = workload, abandoned_after
        self._open: dict[tuple[str, str], Execution] = {}
        """By the task's uid and the id."""
        self._running: set[asyncio.Task[None]] = set()

    async def answer(self, query: ExecQuery) -> ExecState | ExecRefusal:
        try:
            if isinstance(query.step, ExecCommand | ExecAttach):
                return self._prepare(query.task, query.step).state
            execution = self._open.get((query.task, query.id))
            if execution is None:
                problem = (
                    "the command is gone: it was ended, its client was silent for "
                    f"{self._abandoned_after:g}s, or the node's agent restarted"
                )
                return ExecRefusal(refused=problem, unknown=True)
            if isinstance(query.step, ExecRead):
                return await execution.read(query.step)
            if isinstance(query.step, ExecInput):
                return await execution.write(query.step)
        except CoveyError as error:
            return ExecRefusal(refused=str(error))
        del self._open[query.task, query.id]
        execution.end()
        return execution.state

    async def close(self) -> None:
        for execution in self._open.values():
            execution.end()
        try:
            if self._running:
                await asyncio.wait(self._running, timeout=_CLOSING_SECONDS)
        finally:
            await cancel(*self._running)

    def _prepare(self, task: str, asked: ExecCommand | ExecAttach) -> Execution:
        if len(self._open) >= MOST_AT_ONCE:
            raise CoveyError(f"its node already runs {MOST_AT_ONCE} such commands; end one first")
        id = secrets.token_hex(16)
        if isinstance(asked, ExecAttach):
            attach = partial(self._workload.attach, task, None, (), None)
        else:
            size = size_of(asked.terminal)
            attach = partial(self._workload.attach, task, asked.sidecar, asked.command, size)
        execution = self._open[task, id] = Execution(id, attach, self._abandoned_after)
        running = asyncio.create_task(execution.run())
        self._running.add(running)
        running.add_done_callback(self._running.discard)
        running.add_done_callback(lambda _: self._open.pop((task, id), None))
        return execution
