"""What every wait shares: its progress lines, and ending with the answer no."""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING

from covey.cli.exits import Exit
from covey.cli.output.text import no_leader, say, warn
from covey.cli.wait.deadline import Deadline
from covey.client import Client, ClientError

if TYPE_CHECKING:
    from covey.cli.output.progress_board import Board, Row

_ROW: ContextVar["Row | None"] = ContextVar("row", default=None)
"""Where the running wait shows its progress, on a terminal."""
_AT_ONCE = 20
LINE_SECONDS = 0.25
"""Between progress lines, so that a large change does not print thousands."""


class WaitFailed(Exception):
    """The outcome is not the one that was asked for."""


async def outcome_of(waits: Iterable[Callable[[], Awaitable[None]]]) -> Exit:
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


def _board() -> "Board | None":
    if not sys.stdout.isatty() or os.environ.get("TERM") in ("dumb", "unknown"):
        return None
    from covey.cli.output.progress_board import Board  # A pipe need not wait for rich to load.

    return Board()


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
