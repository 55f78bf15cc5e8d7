"""What every wait shares: its progress lines, and ending with the answer no."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from ..client import Client, ClientError
from .exits import Exit
from .patience import Patience
from .text import no_leader, say, warn

_AT_ONCE = 20
LINE_SECONDS = 0.25
"""Between progress lines, so that a large change does not print thousands."""


class No(Exception):
    """The outcome is not the one that was asked for."""


async def outcome_of(waits: Iterable[Callable[[], Awaitable[None]]]) -> Exit:
    """Run the waits. One that raises `No` does not stop the others."""
    turns = asyncio.Semaphore(_AT_ONCE)

    async def succeeds(wait: Callable[[], Awaitable[None]]) -> bool:
        async with turns:
            try:
                await wait()
            except No as no:
                warn(str(no))
                return False
            return True

    tasks = [asyncio.create_task(succeeds(wait)) for wait in waits]
    try:
        return Exit.YES if all(await asyncio.gather(*tasks)) else Exit.NO
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Progress:
    def __init__(self, label: str) -> None:
        self._label = label
        self._text = ""
        self._quiet_until = 0.0

    def show(self, text: str) -> None:
        if text != self._text and time.monotonic() >= self._quiet_until:
            self._text, self._quiet_until = text, time.monotonic() + LINE_SECONDS
            say(f"{self._label}: {text}")


async def missing_leaders(client: Client, namespace: str | None) -> list[str]:
    """A sentence for each controller without a leader. `namespace` only keeps the answer small."""
    try:
        report = await Patience().at_most(0).ask(partial(client.status, namespace=namespace))
    except ClientError:
        return []
    return [no_leader(each.name) for each in report.controllers if not each.has_leader]
