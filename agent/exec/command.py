"""One command that a user runs in a task, driven by requests that may be lost or repeated."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import structlog

from covey.agent.drivers.base import Attached, Output, Size
from covey.common.background import first_to_end
from covey.schemas import CoveyError
from covey.schemas.api.exec import (
    HOLD_SECONDS,
    PAGE_BYTES,
    ExecInput,
    ExecOutput,
    ExecRead,
    ExecState,
    TerminalSize,
    decode,
    encode,
)

log = structlog.get_logger()
_PIECES_PER_PAGE = 1000
"""Each piece adds overhead to a message, however little it holds."""


def size_of(terminal: TerminalSize | None) -> Size | None:
    return Size(terminal.rows, terminal.columns) if terminal else None


class Backlog:
    """A command's output that its client has not yet acknowledged."""

    def __init__(self) -> None:
        self.start = self.end = 0
        self._pieces: deque[Output] = deque()

    @property
    def full(self) -> bool:
        """Whether it holds two pages, so that one fills while the other is being sent."""
        return self.end - self.start >= 2 * PAGE_BYTES or len(self._pieces) >= 2 * _PIECES_PER_PAGE

    def add(self, output: Output) -> None:
        self._pieces.append(output)
        self.end += len(output.data)

    def forget_before(self, offset: int) -> None:
        while self.start < offset:
            stream, data = self._pieces.popleft()
            if rest := data[offset - self.start :]:
                self._pieces.appendleft(Output(stream, rest))
            self.start += len(data) - len(rest)

    def page(self) -> list[Output]:
        page: list[Output] = []
        space = PAGE_BYTES
        for stream, data in islice(self._pieces, _PIECES_PER_PAGE):
            page.append(Output(stream, data[:space]))
            if (space := space - len(data)) <= 0:
                break
        return page


class Execution:
    """Keep `run` going. The other methods raise a `CoveyError` for a request that cannot be met."""

    def __init__(
        self, id: str, attach: Callable[[], Awaitable[Attached]], abandoned_after: float
    ) -> None:
        self._id, self._attach, self._abandoned_after = id, attach, abandoned_after
        self._changed = asyncio.Event()
        self._requests = 0
        self._started = self._ended = False
        self._failure: str | None = None
        self._backlog = Backlog()
        self._exit_code: int | None = None
        self._unwritten = b""
        self._input_offset = self._resizes = 0
        self._input_closed = False
        self._new_size: Size | None = None

    @property
    def state(self) -> ExecState:
        return ExecState(
            id=self._id,
            started=self._started,
            input_offset=self._input_offset,
            input_closed=self._input_closed,
        )

    async def run(self) -> None:
        """Run until ended or abandoned. That outlasts the command, whose last output waits here."""
        await self._until(lambda: self._requests or self._ended, self._abandoned_after)
        if self._ended or not self._requests:
            return
        try:
            await self._run_command()
        except (CoveyError, OSError) as error:
            self._failure = str(error)
        except Exception:
            log.exception("could not run a command in a task")
            self._failure = "the agent failed; its log has the cause"
        self._input_closed = True
        self._announce()
        await self._await_end()

    def end(self) -> None:
        self._ended = True
        self._announce()

    async def read(self, request: ExecRead) -> ExecState:
        self._note_request()
        backlog, was_started = self._backlog, self._started
        self._check_kept(request.offset)
        backlog.forget_before(request.offset)

        def has_answer() -> bool:
            over = self._exit_code is not None or self._failure is not None or self._ended
            return over or backlog.end > request.offset or self._started != was_started

        await self._until(has_answer, request.wait)
        self._check_kept(request.offset)  # A later read may have overtaken this one.
        page = backlog.page()
        if self._failure is not None and self._exit_code is None and not page:
            raise CoveyError(self._failure)
        last = request.offset + sum(len(piece.data) for piece in page) == backlog.end
        output = tuple(ExecOutput(stream=stream, data=encode(data)) for stream, data in page)
        return replace(self.state, output=output, exit_code=self._exit_code if last else None)

    async def write(self, request: ExecInput) -> ExecState:
        self._note_request()
        if request.offset > self._input_offset:
            raise CoveyError(f"the input goes on at offset {self._input_offset}")
        if request.terminal and request.resizes > self._resizes:
            self._resizes, self._new_size = request.resizes, size_of(request.terminal)
        if data := decode(request.data):
            await self._until(lambda: self._has_space or self._input_closed, HOLD_SECONDS)
        if self._has_space and not self._input_closed:
            fresh = data[self._input_offset - request.offset :]
            self._unwritten += fresh
            self._input_offset += len(fresh)
        if request.end and request.offset + len(data) == self._input_offset:
            self._input_closed = True
        self._announce()
        return self.state

    @property
    def _has_space(self) -> bool:
        return len(self._unwritten) < PAGE_BYTES

    def _check_kept(self, offset: int) -> None:
        start, end = self._backlog.start, self._backlog.end
        if not start <= offset <= end:
            raise CoveyError(f"the node has the output from offset {start} to {end}, not {offset}")

    async def _run_command(self) -> None:
        attached = await self._attach()
        try:
            self._started = True
            self._announce()
            await first_to_end(
                self._gather_output(attached),
                self._feed_input(attached),
                self._pass_sizes(attached),
                self._await_end(),
            )
        finally:
            await attached.close()

    async def _gather_output(self, attached: Attached) -> None:
        while not isinstance(output := await attached.read(), int):
            self._backlog.add(output)
            self._announce()
            await self._until(lambda: not self._backlog.full)
        self._exit_code = output
        self._announce()

    async def _feed_input(self, attached: Attached) -> None:
        with suppress(CoveyError, OSError):  # The command need not read its input.
            while await self._until(lambda: self._unwritten or self._input_closed):
                data, self._unwritten = self._unwritten, b""
                self._announce()
                if not data:
                    break
                await attached.write(data)
            await attached.end_input()
        self._input_closed = True
        self._announce()
        await self._until(lambda: self._ended)

    async def _pass_sizes(self, attached: Attached) -> None:
        while await self._until(lambda: self._new_size):
            size, self._new_size = self._new_size, None
            with suppress(CoveyError, OSError):  # The command may just have ended.
                if size:
                    await attached.resize(size)

    async def _await_end(self) -> None:
        while not self._ended:
            seen = self._requests
            if not await self._until(
                lambda seen=seen: self._ended or self._requests > seen, self._abandoned_after
            ):
                self.end()

    def _note_request(self) -> None:
        self._requests += 1
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    await self._changed.wait()
        return bool(condition())
