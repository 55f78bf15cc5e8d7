"""The calls for a task's logs, and for running a command in it."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import datetime

from covey.client.exec import Execution
from covey.client.paths import path_of, segment
from covey.client.transport import Calls
from covey.schemas import Task
from covey.schemas.api.exec import ExecState
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.protocol import LogPage


class TaskCalls(Calls):
    async def logs(
        self,
        task: str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        cursor: str | None = None,
        tail: int | None = None,
        since: datetime | None = None,
        sidecar: str | None = None,
    ) -> LogPage:
        """One page of a task's output. Pass its `cursor`, and the same `sidecar`, for the next.

        Each line's `data` is what the task wrote. A page's `gap` tells of output missing before it.
        """
        start = since and (since if since.tzinfo else since.astimezone()).isoformat()
        query = {"cursor": cursor, "tail": tail, "since": start, "sidecar": sidecar}
        path = f"{path_of(Task, namespace, task)}/logs"
        return await self._transport.request(LogPage, "GET", path, query=query)

    def exec(
        self,
        task: str,
        command: Sequence[str],
        *,
        namespace: str = DEFAULT_NAMESPACE,
        sidecar: str | None = None,
        terminal: tuple[int, int] | None = None,
    ) -> AbstractAsyncContextManager[Execution]:
        """Run a command in a task, until the `async with` ends. `terminal` is rows and columns."""
        size = terminal and {"rows": terminal[0], "columns": terminal[1]}
        body = {"command": command, "sidecar": sidecar, "terminal": size}
        return self._execution(f"{path_of(Task, namespace, task)}/exec", "", body)

    def attach(
        self, task: str, *, namespace: str = DEFAULT_NAMESPACE
    ) -> AbstractAsyncContextManager[Execution]:
        """Use the streams of an interactive run's program. Leaving the `async with` hangs up."""
        return self._execution(f"{path_of(Task, namespace, task)}/exec", "/attach", None)

    @asynccontextmanager
    async def _execution(self, path: str, route: str, body: object) -> AsyncGenerator[Execution]:
        prepared = await self._transport.request(ExecState, "POST", path + route, body=body)
        execution = Execution(self._transport, f"{path}/{segment(prepared.id)}")
        keeping_alive = asyncio.create_task(execution.keep_alive())
        try:
            await execution.start()
            yield execution
        finally:
            keeping_alive.cancel()
            await execution.close()
