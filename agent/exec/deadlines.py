"""Hangs up on the interactive programs that no client attaches to."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from covey.agent.drivers.base import Attached, DriverUnavailable
from covey.schemas.api.exec import ABANDONED_SECONDS
from covey.schemas.errors import CoveyError

_RETRY = 1.0


class AttachDeadlines:
    """At its deadline, a program's streams are taken in its client's place, and closed.

    They are given out only once, so that does nothing to a program that has a client.
    """

    def __init__(self, console: Callable[[str], Awaitable[Attached]]) -> None:
        self._console = console
        self._waiting: set[str] = set()
        self._new = asyncio.Queue[str]()

    def begin(self, uid: str) -> None:
        """Start a task's wait, unless it is under way."""
        if uid not in self._waiting:
            self._waiting.add(uid)
            self._new.put_nowait(uid)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(self._enforce(await self._new.get()))

    async def _enforce(self, uid: str) -> None:
        await asyncio.sleep(ABANDONED_SECONDS)
        with suppress(CoveyError):
            while True:
                with suppress(DriverUnavailable):
                    await (await self._console(uid)).close()
                    break
                await asyncio.sleep(_RETRY)
        self._waiting.discard(uid)
