"""Putting tasks' output on stdout: as written, except that a terminal gets no control codes."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from covey.cli.exits import Exit
from covey.cli.output.text import clean, warn
from covey.client import Client, Invalid, NotFound, Unavailable
from covey.schemas import Task
from covey.schemas.protocol import LogLine

_FAILED_INIT = re.compile(r"init step (\S+): ")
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
            data = _without_control_codes(data).encode(sys.stdout.encoding, "backslashreplace")
        if self._open != source:
            self.break_line()
            data = self._prefix(source[0], pieces[0].at).encode() + data
        sys.stdout.buffer.write(data)
        self._open = source if pieces[-1].partial else None

    def _prefix(self, task: str, at: datetime | None) -> str:
        name = f"{clean(task)} | " if self.named else ""
        stamped = self._timestamps and at
        return f"{name}{stamped.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}Z " if stamped else name


def _without_control_codes(data: bytes) -> str:
    """Without colours, and with other control characters but tabs spelled out."""
    plain = _COLOUR.sub("", data.decode(errors="backslashreplace").replace("\r\n", "\n"))
    return _CONTROL.sub(lambda found: clean(found[0]), plain)


@dataclass
class _Position:
    """How far one task's output has been printed."""

    tail: int | None
    cursor: str | None = None
    problem: str | None = None


class LogPrinter:
    """Fetches and prints the output of several tasks, each from where it left off."""

    def __init__(
        self,
        client: Client,
        namespace: str,
        since: datetime | None,
        sidecar: str | None,
        writer: LineWriter,
    ) -> None:
        self._client = client
        self._namespace = namespace
        self._since, self._sidecar, self._writer = since, sidecar, writer
        self._positions: dict[str, _Position] = {}
        self._seen = 0
        self._refused: set[str] = set()

    @property
    def all_refused(self) -> bool:
        """True if, say, no task has the sidecar. During a rollout, only some may lack it."""
        return 0 < self._seen == len(self._refused)

    def add(self, tasks: Iterable[Task], tail: int | None, *, more_to_come: bool = False) -> None:
        for task in tasks:
            self._positions[task.metadata.name] = _Position(tail)
            self._seen += 1
        self._writer.named = self._writer.named or more_to_come or self._seen > 1

    def keep(self, tasks: Iterable[Task]) -> None:
        names = {task.metadata.name for task in tasks}
        self._positions = {
            name: position for name, position in self._positions.items() if name in names
        }

    def point_to_failed_init(self, tasks: Iterable[Task]) -> None:
        """The main program then has no output, which would look like a fault."""
        failed = (_FAILED_INIT.match(task.status.reason) for task in tasks if task.finished)
        for step in sorted({found[1] for found in failed if found}) if not self._sidecar else ():
            self._warn(f"The init step {step} failed. For its output, add --sidecar {step}.")

    async def print_once(self, if_none: str | None) -> Exit:
        if if_none and not self._positions:
            warn(if_none)
        return Exit.YES if await self.print_new() else Exit.REFUSED

    async def print_new(self) -> bool:
        """Print all that is new, a task at a time. False if some of it could not be fetched."""
        for name, position in self._positions.items():
            try:
                await self._print_task(name, position)
                position.problem = None
            except (NotFound, Unavailable, Invalid) as error:
                if isinstance(error, Invalid):
                    self._refused.add(name)
                gone = isinstance(error, NotFound)
                problem = f"{name} was deleted, with any unread output" if gone else str(error)
                if problem != position.problem:
                    self._warn(problem)
                position.problem = problem
        return not any(position.problem for position in self._positions.values())

    async def _print_task(self, name: str, position: _Position) -> None:
        while True:
            page = await self._client.logs(
                name,
                namespace=self._namespace,
                cursor=position.cursor,
                tail=None if position.cursor else position.tail,
                since=None if position.cursor else self._since,
                sidecar=self._sidecar,
            )
            if page.gap:
                self._warn(f"{name}: {page.gap}")
            self._writer.write(name, page.lines)
            position.cursor = page.cursor or position.cursor
            if not page.more:
                self._writer.flush()
                return

    def _warn(self, notice: str) -> None:
        self._writer.flush()
        self._writer.break_line(always=True)
        warn(notice)
