"""How long a command waits, and how it rides out an outage meanwhile."""

import asyncio
import math
import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar

from covey.cli.exits import Exit, UsageError
from covey.cli.output.text import no_leader, say, warn
from covey.client import Client, ClientError, Unavailable
from covey.schemas.units import parse_duration

T = TypeVar("T")

_OUTAGE_SECONDS = 60
_RETRY_SECONDS = 0.25
_LAST_ANSWER_SECONDS = 5
_HOLD_SECONDS = 1
"""A controller gaining or losing its leader changes no revision, so ask again this often."""


def duration_flag(flag: str, value: str) -> timedelta:
    try:
        return parse_duration(value)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None


@dataclass(frozen=True)
class Deadline:
    ends_at: float = math.inf
    """On the monotonic clock."""

    @classmethod
    def from_flag(cls, timeout: str | None) -> Self:
        if timeout is None:
            return cls()
        return cls(time.monotonic() + duration_flag("--timeout", timeout).total_seconds())

    def or_else(self, seconds: float) -> Self:
        """This, if it has an end; otherwise that long from now."""
        return self if self.ends_at < math.inf else self.at_most(seconds)

    def at_most(self, seconds: float) -> Self:
        return type(self)(min(self.ends_at, time.monotonic() + seconds))

    @property
    def left(self) -> float:
        return max(0, self.ends_at - time.monotonic())

    @property
    def hold(self) -> float:
        """How long the API may hold an answer back."""
        return min(self.left, _HOLD_SECONDS)

    async def ask(self, request: Callable[[], Awaitable[T]]) -> T:
        """Repeat a read through an outage, unless that lasts too long."""
        outage: Deadline | None = None
        while True:
            try:
                return await self._once(request)
            except Unavailable as error:
                if outage is None and self.left:
                    warn(f"{error}; still waiting")
                outage = outage or self.at_most(_OUTAGE_SECONDS)
                if not outage.left:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def _once(self, request: Callable[[], Awaitable[T]]) -> T:
        limit = self.left + _LAST_ANSWER_SECONDS
        try:
            async with asyncio.timeout(limit if limit < math.inf else None):
                return await request()
        except TimeoutError:
            raise Unavailable("the API did not answer in time") from None


if TYPE_CHECKING:
    from covey.cli.output.live_progress import LiveProgress, ProgressRow

_ROW: ContextVar["ProgressRow | None"] = ContextVar("row", default=None)
"""Where the running wait shows its progress, on a terminal."""
_AT_ONCE = 20
LINE_SECONDS = 0.25
"""Between progress lines, so that a large change does not print thousands."""


class WaitFailed(Exception):
    """The outcome is not the one that was asked for."""


async def run_waits(waits: Iterable[Callable[[], Awaitable[None]]]) -> Exit:
    """Run the waits. One that raises `WaitFailed` does not stop the others."""
    turns = asyncio.Semaphore(_AT_ONCE)
    board = _board()

    async def succeeds(wait: Callable[[], Awaitable[None]]) -> bool:
        async with turns:
            try:
                with board.row() if board else nullcontext() as row:
                    _ROW.set(row)
                    await wait()
            except WaitFailed as no:
                warn(str(no))
                return False
            return True

    tasks = [asyncio.create_task(succeeds(wait)) for wait in waits]
    try:
        with board.shown() if board else nullcontext():
            return Exit.YES if all(await asyncio.gather(*tasks)) else Exit.NO
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _board() -> "LiveProgress | None":
    if not sys.stdout.isatty() or os.environ.get("TERM") in ("dumb", "unknown"):
        return None
    from covey.cli.output.live_progress import (
        LiveProgress,  # A pipe need not wait for rich to load.
    )

    return LiveProgress()


class Progress:
    def __init__(self, label: str) -> None:
        self._label = label
        self._text = ""
        self._quiet_until = 0.0

    @property
    def is_live(self) -> bool:
        """Whether what is shown is redrawn in place."""
        return _ROW.get() is not None

    def show(self, text: str, steps: tuple[int, int] | None = None) -> None:
        """`steps` is how many are done, and of how many."""
        if row := _ROW.get():
            row.show(self._label, text, steps)
        elif text != self._text and time.monotonic() >= self._quiet_until:
            self._text, self._quiet_until = text, time.monotonic() + LINE_SECONDS
            say(f"{self._label}: {text}")


async def missing_leaders(client: Client, namespace: str | None) -> list[str]:
    """A sentence for each controller without a leader. `namespace` only keeps the answer small."""
    try:
        report = await Deadline().at_most(0).ask(partial(client.status, namespace=namespace))
    except ClientError:
        return []
    return [no_leader(each.name) for each in report.controllers if not each.has_leader]
