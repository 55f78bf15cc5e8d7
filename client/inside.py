"""The calls that reach inside a task."""

from ..schemas import Task
from ..schemas.metadata import DEFAULT_NAMESPACE
from ..schemas.protocol import LogPage
from .paths import path_of
from .transport import Calls


class InsideCalls(Calls):
    async def logs(
        self,
        task: str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        cursor: str | None = None,
        tail: int | None = None,
    ) -> LogPage:
        """One page of a task's output. Pass its `cursor` to get what follows."""
        path, query = f"{path_of(Task, namespace, task)}/logs", {"cursor": cursor, "tail": tail}
        return await self._transport.request(LogPage, "GET", path, query=query)
