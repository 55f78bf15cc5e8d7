"""The user's side of `covey exec` and `run -it`: standard streams as bytes, and the terminal."""

import asyncio
import os
import select
import signal
import termios
import threading
import tty
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, suppress
from typing import NamedTuple, TypeVar

from covey.client import ClientError
from covey.client.exec import Execution
from covey.common.background import first_to_end, wait_for_event
from covey.schemas import CoveyError
from covey.schemas.api.exec import PAGE_BYTES

T = TypeVar("T")

STDIN, STDOUT, STDERR = 0, 1, 2


class Mode(NamedTuple):
    stdin: bool
    terminal: bool


def choose_mode(stdin: bool | None, terminal: bool | None, terminals: set[int]) -> Mode:
    """Fill in the flags that were not given, from which standard streams are terminals."""
    if stdin is None:
        # In `covey exec ... | less`, the keys are meant for less.
        stdin = STDIN not in terminals or STDOUT in terminals or bool(terminal)
    if terminal is None:
        terminal = stdin and terminals == {STDIN, STDOUT, STDERR}
    return Mode(stdin, terminal)


def in_background() -> bool:
    """Whether the shell would stop this process for reading its terminal."""
    try:
        return os.tcgetpgrp(STDIN) != os.getpgrp()
    except OSError:
        return False


def window_size() -> tuple[int, int]:
    """Rows and columns."""
    for stream in (STDOUT, STDIN, STDERR):
        with suppress(OSError):
            columns, rows = os.get_terminal_size(stream)
            if rows and columns:
                return rows, columns
    return 24, 80


@contextmanager
def raw_terminal() -> Generator[None]:
    """Every key, Ctrl-C too, is passed on as it is typed."""
    before = termios.tcgetattr(STDIN)
    try:
        tty.setraw(STDIN, termios.TCSANOW)  # The default would drop what was typed ahead.
        yield
    finally:
        with suppress(termios.error):  # The terminal may have hung up.
            termios.tcsetattr(STDIN, termios.TCSANOW, before)


async def _read_input() -> bytes:
    """Empty at the end."""

    def read() -> bytes:
        select.select([STDIN], [], [])  # It may have been left non-blocking.
        return os.read(STDIN, PAGE_BYTES)

    try:
        return await _in_thread(read)
    except OSError as error:
        raise CoveyError(f"cannot read stdin: {error.strerror}") from error


async def _write_output(stream: int, data: bytes) -> None:
    def write() -> None:
        rest = memoryview(data)
        while rest:
            select.select([], [stream], [])
            rest = rest[os.write(stream, rest) :]

    try:
        await _in_thread(write)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CoveyError(f"cannot write the command's output: {error.strerror}") from error


async def _in_thread(call: Callable[[], T]) -> T:
    """Unlike with `asyncio.to_thread`, a call that never returns does not hold up the exit."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(call())
        except OSError as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


async def relay(running: AbstractAsyncContextManager[Execution], mode: Mode) -> int:
    """Pass the standard streams to and from a command, and return its exit code."""
    async with AsyncExitStack() as stack:
        # Before the command starts, or this terminal would act on the first keys.
        if all(mode) and os.isatty(STDIN):
            stack.enter_context(raw_terminal())
        execution = await stack.enter_async_context(running)
        jobs = [_print_output(execution), _send_input(execution, mode)]
        if mode.terminal:
            jobs.append(_send_sizes(execution))
        await first_to_end(*jobs)
        assert execution.exit_code is not None
        return execution.exit_code


async def _print_output(execution: Execution) -> None:
    async for stream, data in execution.output():
        await _write_output(STDOUT if stream == "stdout" else STDERR, data)


async def _send_input(execution: Execution, mode: Mode) -> None:
    while mode.stdin and (data := await _read_input()):
        if not await execution.write(data):
            break
    await execution.end_input()
    await asyncio.Event().wait()  # Only the output's end ends the relay.


async def _send_sizes(execution: Execution) -> None:
    resized, sent = asyncio.Event(), None
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, resized.set)
    while True:
        if (size := window_size()) != sent:
            with suppress(ClientError):  # Reading the output says what went wrong.
                await execution.resize(*size)
            sent = size
        await wait_for_event(resized, None)
