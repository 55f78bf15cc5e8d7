"""Running a long-lived process: its coroutines, its signals and its limit on open files."""

import asyncio
import gc
import resource
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

_OPEN_FILES = (65_536, 10_240)
"""macOS may refuse more than the second, whatever its hard limit says."""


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


def open_files_limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _finite(soft)


def raise_open_files_limit() -> None:
    """Shells, systemd and Docker Engine 29 all start a process with a soft limit of 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _OPEN_FILES:
        if (limit := min(wanted, _finite(hard))) > open_files_limit():
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))


def _finite(limit: int) -> int:
    return _OPEN_FILES[0] if limit == resource.RLIM_INFINITY else limit
