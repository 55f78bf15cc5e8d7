"""Waiting for a condition, so that no test depends on how long something takes."""

import asyncio
import inspect
import os
import time
from contextlib import asynccontextmanager

from covey.common.background import cancel

_SLOWDOWN = float(os.environ.get("TEST_SLOWDOWN", 1))
"""For an emulated processor."""
_POLL_SECONDS = 0.02 * _SLOWDOWN


def _timed_out(condition, result):
    try:
        what = inspect.getsource(condition).strip()
    except (OSError, TypeError):
        what = repr(condition)
    return AssertionError(f"timed out, with {result!r}, waiting for: {what}")


def eventually(condition, timeout=30):
    """The condition's first truthy result."""
    deadline = time.monotonic() + timeout * _SLOWDOWN
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise _timed_out(condition, result)
        time.sleep(_POLL_SECONDS)
    return result


async def until(condition, timeout=30):
    """Like `eventually`, on the event loop. The condition may be a coroutine function."""
    deadline = time.monotonic() + timeout * _SLOWDOWN
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        if time.monotonic() > deadline:
            raise _timed_out(condition, result)
        await asyncio.sleep(_POLL_SECONDS)


@asynccontextmanager
async def running(job):
    task = asyncio.create_task(job)
    try:
        yield
        assert not task.done()
    finally:
        await cancel(task)
