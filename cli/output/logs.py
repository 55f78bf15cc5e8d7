"""Putting tasks' output on stdout: as written, except that a terminal gets no control codes."""

import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime

from covey.cli.output.text import clean
from covey.schemas.protocol import LogLine

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class LineWriter:
    """The pieces of a line are joined, so that the other stream does not land in the middle."""

    def __init__(self, *, timestamps: bool) -> None:
        self.named = False
        """Whether each line starts with its task's name."""
        self._timestamps, self._terminal = timestamps, sys.stdout.isatty()
        self._unfinished: dict[tuple[str, str], list[LogLine]] = {}
        self._open: tuple[str, str] | None = None
        """The task and stream of a line that is printed in part."""

    def write(self, task: str, lines: Iterable[LogLine]) -> None:
        for line in lines:
            source = task, line.stream
            self._unfinished.setdefault(source, []).append(line)
            if not line.partial:
                self._print(source, self._unfinished.pop(source))
        sys.stdout.buffer.flush()

    def flush(self) -> None:
        """Print the lines that have no end yet."""
        for source in list(self._unfinished):
            self._print(source, self._unfinished.pop(source))
        sys.stdout.buffer.flush()

    def break_line(self, *, always: bool = False) -> None:
        """Bare output to a file or a pipe gets no newline that the task did not write."""
        if self._open and (always or self.named or self._timestamps or self._terminal):
            sys.stdout.buffer.write(b"\n")
            sys.stdout.buffer.flush()
        self._open = None

    def _print(self, source: tuple[str, str], pieces: list[LogLine]) -> None:
        data = b"".join(piece.data for piece in pieces)
        if self._terminal:
            data = _harmless(data).encode(sys.stdout.encoding, "backslashreplace")
        if self._open != source:
            self.break_line()
            data = self._prefix(source[0], pieces[0].at).encode() + data
        sys.stdout.buffer.write(data)
        self._open = source if pieces[-1].partial else None

    def _prefix(self, task: str, at: datetime | None) -> str:
        name = f"{clean(task)} | " if self.named else ""
        stamped = self._timestamps and at
        return f"{name}{stamped.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}Z " if stamped else name


def _harmless(data: bytes) -> str:
    """Without colours, and with other control characters but tabs spelled out."""
    plain = _COLOUR.sub("", data.decode(errors="backslashreplace").replace("\r\n", "\n"))
    return _CONTROL.sub(lambda found: clean(found[0]), plain)
