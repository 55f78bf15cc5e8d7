"""The agent's end of a command inside a process task. It reads output only on demand."""

import asyncio
import json
import os
import socket
import termios
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal

from covey.agent.drivers.base import DriverUnavailable, Output, Size
from covey.agent.drivers.process.runner.files import RunnerFiles, receive
from covey.agent.drivers.process.runner.state import END_OF_INPUT, encode
from covey.agent.drivers.shared.commands import KILLED, exit_code
from covey.schemas.errors import CoveyError

_CHUNK = 32 * 1024
_LARGEST_PIPE = 1024 * 1024
_LARGEST_DIMENSION = 0xFFFF
_END_OF_FILE = b"\x04"


async def attach(
    files: RunnerFiles, uid: str, command: Sequence[str], terminal: Size | None
) -> "AttachedProcess":
    if not command:
        raise CoveyError("there is no command to run")
    return await _open(files, uid, command, terminal)


async def attach_console(files: RunnerFiles, uid: str) -> "AttachedProcess":
    return await _open(files, uid, (), None)


async def _open(
    files: RunnerFiles, uid: str, command: Sequence[str], terminal: Size | None
) -> "AttachedProcess":
    try:
        attached = AttachedProcess(files.connect(files.attach_socket))
    except OSError as error:
        raise DriverUnavailable(f"cannot reach the node's runner: {error.strerror}") from error
    try:
        await attached.start(uid, command, terminal)
    except BaseException:
        await attached.close()
        raise
    return attached


class AttachedProcess:
    def __init__(self, runner: socket.socket) -> None:
        self._loop = asyncio.get_running_loop()
        self._runner = runner
        self._fds: list[int] = []
        self._terminal: int | None = None
        self._input: int | None = None
        self._outputs: dict[int, Literal["stdout", "stderr"]] = {}
        self._received = b""
        self._code: int | None = None
        self._left_after_exit = 2 * _LARGEST_PIPE
        self._mid_line = False
        self._writing = asyncio.Lock()
        self._waits: set[Callable[[], None]] = set()

    async def start(self, uid: str, command: Sequence[str], terminal: Size | None) -> None:
        request = {"uid": uid, "command": list(command), "terminal": terminal and _fit(terminal)}
        with suppress(OSError):
            await self._loop.sock_sendall(self._runner, encode(request) + b"\n")
            while b"\n" not in self._received:
                await self._wait(reading=[self._runner.fileno()])
                data, fds, _, _ = socket.recv_fds(self._runner, _CHUNK, 3)
                self._fds += fds
                self._received += data
                if not data:
                    break
        answer, whole, self._received = self._received.partition(b"\n")
        if whole and (error := json.loads(answer).get("error")):
            raise CoveyError(error)
        if len(self._fds) not in (1, 3):
            raise DriverUnavailable("the node's runner did not start the command; try again")
        for fd in self._fds:
            os.set_inheritable(fd, False)
            os.set_blocking(fd, False)
        self._input = self._fds[0]
        if os.isatty(self._input):
            self._terminal, self._outputs = self._input, {self._input: "stdout"}
        else:
            self._outputs = {self._fds[1]: "stdout", self._fds[2]: "stderr"}

    async def read(self) -> Output | int:
        await asyncio.sleep(0)  # A flood must not keep the event loop to itself.
        while True:
            # In this order, nothing that was written before the exit is missed.
            self._take_status()
            if output := self._take_output():
                return output
            if self._code is not None:
                self._outputs.clear()
                return self._code
            await self._wait(reading=[self._runner.fileno(), *self._outputs])

    async def write(self, data: bytes) -> None:
        async with self._writing:
            if data:
                self._mid_line = not data.endswith((b"\n", b"\r"))
            while data and self._input is not None and self._code is None:
                try:
                    data = data[os.write(self._input, data) :]
                except BlockingIOError:
                    if self._terminal is not None and not self._outputs:
                        return  # A terminal that has hung up is always ready, and takes nothing.
                    await self._wait(writing=[self._input])
                except OSError:
                    return  # The command no longer reads.

    async def end_input(self) -> None:
        if self._terminal is not None:
            # In the middle of a line, the first Ctrl-D only flushes the line.
            await self.write(_END_OF_FILE * (2 if self._mid_line else 1))
            return
        async with self._writing:
            if self._input is not None:
                self._fds.remove(self._input)
                os.close(self._input)
                self._input = None
                with suppress(OSError):
                    self._runner.send(END_OF_INPUT)

    async def resize(self, size: Size) -> None:
        if self._terminal is not None:
            with suppress(termios.error):
                termios.tcsetwinsize(self._terminal, _fit(size))

    async def close(self) -> None:
        self._end(KILLED)
        self._terminal, self._input, self._outputs = None, None, {}
        self._runner.close()
        while self._fds:
            os.close(self._fds.pop())

    def _take_status(self) -> None:
        while self._code is None:
            if self._received.endswith(b"\n"):
                self._end(exit_code(json.loads(self._received)["status"]))
                return
            if (data := receive(self._runner, _CHUNK)) is None:
                return
            self._received += data
            if not data:
                self._end(KILLED)  # The runner has died, and its successor ends the task.

    def _take_output(self) -> Output | None:
        # What the command left in the background may write for ever.
        for fd in list(self._outputs) if self._left_after_exit > 0 else ():
            try:
                data = os.read(fd, _CHUNK)
            except BlockingIOError:
                continue
            except OSError:
                data = b""  # This is how a terminal ends.
            stream = self._outputs.pop(fd)
            if data:
                self._outputs[fd] = stream  # Now last, so the other stream gets its turn.
                if self._code is not None:
                    self._left_after_exit -= len(data)
                return Output(stream, data)
        return None

    def _end(self, code: int) -> None:
        if self._code is None:
            self._code = code
        for wake in list(self._waits):
            wake()

    async def _wait(self, reading: Sequence[int] = (), writing: Sequence[int] = ()) -> None:
        """Wait for a descriptor, or for `_end`. They are then unwatched, so they can be closed."""
        woken = asyncio.Event()

        def wake() -> None:
            if not woken.is_set():
                woken.set()
                self._waits.discard(wake)
                for fd in reading:
                    self._loop.remove_reader(fd)
                for fd in writing:
                    self._loop.remove_writer(fd)

        self._waits.add(wake)
        for fd in reading:
            self._loop.add_reader(fd, wake)
        for fd in writing:
            self._loop.add_writer(fd, wake)
        try:
            await woken.wait()
        finally:
            wake()


def _fit(size: Size) -> tuple[int, int]:
    rows, columns = (min(max(length, 0), _LARGEST_DIMENSION) for length in size)
    return rows, columns
