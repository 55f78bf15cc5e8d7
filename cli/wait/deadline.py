"""How long a command waits, and how it rides out an outage meanwhile."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Self, TypeVar

from covey.cli.exits import UsageError
from covey.cli.output.text import warn
from covey.client import Unavailable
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
