"""The one loop that every wait runs, with its deadline, its retries and its progress lines.

A wait is a `read` function, which long-polls the API for a state, and a pure `check` function,
which says of that state whether the wait is `Pending`, has `Succeeded` or has `Failed`.
"""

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

from covey.cli.exits import Exit, checking_flag
from covey.cli.output.text import no_leader, say, warn
from covey.client import Client, ClientError, Unavailable
from covey.common.background import cancel
from covey.schemas.units import parse_duration

if TYPE_CHECKING:
    from covey.cli.output.live_progress import LiveProgress

T = TypeVar("T")

LINE_SECONDS = 0.25
"""Between progress lines, so that a large change does not print thousands."""
CATCH_UP_SECONDS = 5
"""How long a successful wait lingers for the service's status, so that the next command agrees."""
WATCHER_SECONDS = 30
"""How long after a deployment's deadline the deployment watcher may take to fail it."""
_OUTAGE_SECONDS = 60
_RETRY_SECONDS = 0.25
_LAST_ANSWER_SECONDS = 5
_HOLD_SECONDS = 1
"""A controller gaining or losing its leader changes no revision, so ask again this often."""
_MOST_AT_ONCE = 20
_LIVE: ContextVar["LiveProgress | None"] = ContextVar("live", default=None)
"""Where the running waits show their progress, on a terminal."""


@dataclass(frozen=True)
class Pending:
    text: str = ""
    """The progress to show, if there is any."""
    steps: tuple[int, int] | None = None
    """How many are done, and of how many."""
    doing: str = ""
    """What follows the words "timed out", if the wait ends here."""
    limit: float = math.inf
    """How many seconds to wait if the user gave no `--timeout`."""
    marker: object = None
    """The limit starts again whenever this changes."""


@dataclass(frozen=True)
class Succeeded:
    text: str = ""


@dataclass(frozen=True)
class Failed:
    text: str
    task: str | None = None
    """The task whose last lines of output should follow the text."""
    advice: str = ""
    """It follows those lines."""


Result = Pending | Succeeded | Failed
Read = Callable[[T | None, float], Awaitable[T]]
"""Returns the state once it differs from the given one, or after that many seconds at most."""
Wait = Callable[[], Awaitable[None]]
"""Prints a success, or raises `WaitFailed`."""


class WaitFailed(Exception):
    """The outcome is not the one that was asked for. The command exits 3."""


async def poll(
    read: Read[T],
    check: Callable[[T], Result],
    deadline: "Deadline",
    show: Callable[[T, Pending], Awaitable[None]] | None = None,
) -> tuple[T, Result]:
    """Read and check until the wait ends. The result is `Pending` only if time ran out.

    Reads are repeated through an outage of the API. Other errors are raised.
    """
    state: T | None = None
    limit, pending = deadline, None

    def read_next() -> Awaitable[T]:
        return read(state, limit.hold)

    while True:
        state = await limit.ask(read_next)
        if not isinstance(result := check(state), Pending):
            return state, result
        if pending is None or result.marker != pending.marker:
            limit = deadline.or_else(result.limit)
        pending = result
        if not limit.left:
            return state, result
        if show:
            await show(state, result)


async def linger(
    state: T, read: Callable[[T, float], Awaitable[T]], done: Callable[[T], bool], until: "Deadline"
) -> T:
    """A brief, silent wait that decides no outcome, so an outage is raised and not retried."""
    while not done(state) and until.left:
        state = await ask_once(partial(read, state, until.hold))
    return state


def duration_flag(flag: str, value: str) -> timedelta:
    with checking_flag(flag):
        return parse_duration(value)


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
        """This deadline if it has an end, and otherwise one that many seconds from now."""
        return self if self.ends_at < math.inf else self.at_most(seconds)

    def at_most(self, seconds: float) -> Self:
        return type(self)(min(self.ends_at, time.monotonic() + seconds))

    @property
    def left(self) -> float:
        return max(0, self.ends_at - time.monotonic())

    @property
    def hold(self) -> float:
        """How long the API may hold a long poll."""
        return min(self.left, _HOLD_SECONDS)

    async def ask(self, request: Callable[[], Awaitable[T]]) -> T:
        """Repeat a read through an outage of the API, for a minute at most."""
        outage: Deadline | None = None
        while True:
            try:
                return await ask_once(request, self.left)
            except Unavailable as error:
                if outage is None and self.left:
                    warn(f"{error}; still waiting")
                outage = outage or self.at_most(_OUTAGE_SECONDS)
                if not outage.left:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)


async def ask_once(request: Callable[[], Awaitable[T]], hold: float = 0) -> T:
    """Raises `Unavailable` if the answer is more than a few seconds later than `hold`."""
    try:
        async with asyncio.timeout(hold + _LAST_ANSWER_SECONDS if hold < math.inf else None):
            return await request()
    except TimeoutError:
        raise Unavailable("the API did not answer in time") from None


async def missing_leaders(client: Client, namespace: str | None) -> list[str]:
    """A sentence for each controller without a leader. `namespace` only keeps the answer small."""
    try:
        report = await ask_once(partial(client.status, namespace=namespace))
    except ClientError:
        return []
    return [no_leader(each.name) for each in report.controllers if not each.has_leader]


async def run_waits(waits: Iterable[Wait]) -> Exit:
    """Run the waits side by side. One that raises `WaitFailed` does not stop the others."""
    running = asyncio.Semaphore(_MOST_AT_ONCE)
    _LIVE.set(live := _live_progress())

    async def succeeds(wait: Wait) -> bool:
        async with running:
            try:
                await wait()
            except WaitFailed as failure:
                warn(str(failure))
                return False
            return True

    tasks = [asyncio.create_task(succeeds(wait)) for wait in waits]
    try:
        with live or nullcontext():
            return Exit.YES if all(await asyncio.gather(*tasks)) else Exit.NO
    finally:
        await cancel(*tasks)


def _live_progress() -> "LiveProgress | None":
    if not sys.stdout.isatty() or os.environ.get("TERM") in ("dumb", "unknown"):
        return None
    from covey.cli.output.live_progress import LiveProgress  # It loads rich, which is slow.

    return LiveProgress()


class Progress:
    """One wait's progress: redrawn in place on a terminal, and a line for each change otherwise."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._text = ""
        self._quiet_until = 0.0

    @property
    def is_live(self) -> bool:
        return _LIVE.get() is not None

    def show(self, text: str, steps: tuple[int, int] | None = None) -> None:
        if live := _LIVE.get():
            live.show(self._label, text, steps)
        elif text != self._text and time.monotonic() >= self._quiet_until:
            self._text, self._quiet_until = text, time.monotonic() + LINE_SECONDS
            say(f"{self._label}: {text}")

    async def show_pending(self, _: object, pending: Pending) -> None:
        if pending.text:
            self.show(pending.text, pending.steps)
