"""Running a process's long-lived coroutines so that none dies in silence."""

import asyncio
import gc
import signal
from collections.abc import Coroutine
from typing import Any

from covey.common.open_files import raise_open_files_limit


async def first_to_end(*jobs: Coroutine[Any, Any, object]) -> None:
    """Run the jobs until one returns or raises. The rest are cancelled and waited for."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(*tasks)
    for task in done:
        task.result()


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    """Cancel and wait. It insists, because nats-py and redis-py can swallow a cancellation."""
    interrupted: asyncio.CancelledError | None = None
    while pending := [task for task in tasks if not task.done()]:
        for task in pending:
            task.cancel()
        try:
            await asyncio.wait(pending, timeout=1)
        except asyncio.CancelledError as error:
            interrupted = error
    for task in tasks:
        if not task.cancelled():
            task.exception()
    if interrupted:
        raise interrupted


async def wait_for_event(event: asyncio.Event, timeout: float | None) -> None:
    """Wait until the event is set or the time has passed, then clear it."""
    if not event.is_set():
        timer = None
        if timeout is not None:
            timer = asyncio.get_running_loop().call_later(timeout, event.set)
        try:
            await event.wait()
        finally:
            if timer:
                timer.cancel()
    event.clear()


def run_until_signalled(main: Coroutine[Any, Any, object]) -> None:
    """Run a process's main coroutine. SIGINT or SIGTERM cancels it, and lets it clean up."""

    async def run() -> None:
        signalled = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        await first_to_end(main, signalled.wait())

    raise_open_files_limit()
    # A cache is many long-lived objects without cycles, which the default thresholds rescan.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    asyncio.run(run())
