"""Reads child processes' output, a little at a time so that each gets its turn."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from covey.agent.drivers.process.runner.logs import STDERR, STDOUT, LogWriter, split_output
from covey.agent.drivers.process.runner.loop import Loop

_CHUNK = 32 * 1024
_LARGEST_PIPE = 1024 * 1024
_TAIL_BYTES = 2048
_TAIL_LINES = 10
_LOG_BYTES_PER_SECOND = 32 * 1024 * 1024
_LINE_TIMEOUT = 0.05
"""How long the start of a line waits for its end, before it is stored by itself."""


class Pipe:
    """One output stream of a child, which is given `write_end`."""

    def __init__(self, loop: Loop, take: Callable[[bytes], None] | None = None) -> None:
        self._loop = loop
        self._take = take
        self._tail = b""
        self._read_end, self.write_end = os.pipe()
        self._closed = False
        os.set_blocking(self._read_end, False)
        self._resume()

    def tail(self) -> str:
        lines = self._tail.decode(errors="replace").rstrip().split("\n")
        return "\n".join(lines[-_TAIL_LINES:])

    def pause_until(self, when: float) -> None:
        self._loop.unwatch(self._read_end)
        self._loop.call_at(when, self._resume)

    def close(self) -> None:
        """Read what is still in the pipe, without waiting for a writer that escaped the task."""
        for _ in range(_LARGEST_PIPE // _CHUNK):
            if self._closed or not self._read():
                break
        self._shut()

    def _resume(self) -> None:
        if not self._closed:
            self._loop.watch(self._read_end, self._read)

    def _read(self) -> bool:
        try:
            data = os.read(self._read_end, _CHUNK)
        except BlockingIOError:
            return False
        if not data:
            self._shut()
            return False
        self._tail = (self._tail + data)[-_TAIL_BYTES:]
        if self._take:
            self._take(data)
        return True

    def _shut(self) -> None:
        if not self._closed:
            self._closed = True
            self._loop.unwatch(self._read_end)
            os.close(self._read_end)


class TaskOutput:
    """A task's stdout and stderr, logged in the order in which they arrive."""

    def __init__(self, loop: Loop, directory: Path) -> None:
        self._loop = loop
        self._log = LogWriter(directory)
        self._waiting: set[bytes] = set()
        self._line_began = {STDOUT: 0.0, STDERR: 0.0}
        self._unfinished = {STDOUT: b"", STDERR: b""}
        self._throttled_until = 0.0
        self.stdout = Pipe(loop, lambda data: self._take(self.stdout, STDOUT, data))
        try:
            self.stderr = Pipe(loop, lambda data: self._take(self.stderr, STDERR, data))
        except OSError:
            os.close(self.stdout.write_end)
            raise

    def close(self) -> None:
        self.stdout.close()
        self.stderr.close()
        for stream in self._unfinished:
            self._flush(stream)

    def _flush(self, stream: bytes) -> None:
        if rest := self._unfinished[stream]:
            self._unfinished[stream] = b""
            self._log.write(stream, rest)

    def _await_line_end(self, stream: bytes) -> None:
        due = self._line_began[stream] + _LINE_TIMEOUT
        if self._unfinished[stream] and time.monotonic() < due:
            self._waiting.add(stream)
            self._loop.call_at(due, lambda: self._await_line_end(stream))
        else:
            self._waiting.discard(stream)
            self._flush(stream)

    def _take(self, pipe: Pipe, stream: bytes, data: bytes) -> None:
        now, earlier = time.monotonic(), self._unfinished[stream]
        pieces, self._unfinished[stream] = split_output(earlier + data)
        if pieces or not earlier:
            self._line_began[stream] = now
        if stream not in self._waiting:
            self._await_line_end(stream)
        # A flood is slowed and not dropped, so that it cannot take the node's disk and a core.
        cost = sum(self._log.write(stream, piece) for piece in pieces) / _LOG_BYTES_PER_SECOND
        self._throttled_until = max(self._throttled_until, now - 1) + cost
        if self._throttled_until > now:
            pipe.pause_until(self._throttled_until)
