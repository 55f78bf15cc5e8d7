"""Reading a container's log from the Engine, in pages.

The Engine can only start at a time, and its two streams are each in order but not together.
So a cursor holds, for each stream, a time and how many lines of exactly that time were read.
A long line comes in pieces that all bear the time of the first, however late they follow.
"""

import json
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ...schemas.protocol import LogLine, LogPage, LogQuery
from .engine import Engine

_SECOND = 10**9
_EPOCH = datetime.fromtimestamp(0, UTC)
_DISORDER = _SECOND // 2
_RECENT_LINES = 200
_PAGE_BYTES = 128 * 1024
_LINE_OVERHEAD = len('{"stream":"stdout","text":,"at":"2000-01-01T00:00:00.000000Z"},')
_STDERR_LINES, _STDERR_CHARACTERS = 10, 2048
_MARK = r"([0-9]{1,20})\.([0-9]{1,9})(-?)"
_CURSOR = re.compile(f"{_MARK}:{_MARK}")


class Entry(NamedTuple):
    stderr: bool
    at: int
    """In nanoseconds."""
    data: bytes

    @property
    def text(self) -> str:
        return self.data.removesuffix(b"\n").removesuffix(b"\r").decode(errors="replace")


class Mark(NamedTuple):
    """How far one stream was read."""

    at: int
    read: int = 0
    mid_line: bool = False

    def __str__(self) -> str:
        return f"{self.at}.{self.read}{'-' if self.mid_line else ''}"


class Page:
    """Collects the entries that follow a position."""

    def __init__(self, start: Sequence[Mark]) -> None:
        self._start, self._position = tuple(start), list(start)
        self._repeats = [0, 0]
        self._lines: list[LogLine] = []
        self._size = 0
        self._more = False

    @property
    def since(self) -> int:
        latest = max(mark.at for mark in self._start)
        return min(
            mark.at if mark.mid_line else max(mark.at, latest - _DISORDER) for mark in self._start
        )

    @property
    def begins_mid_line(self) -> bool:
        return any(mark.mid_line for mark in self._start)

    def begins_after(self, entry: Entry) -> bool:
        return entry.at < self._start[entry.stderr].at

    def add(self, entry: Entry, *, shown: bool = True) -> bool:
        """False once the page is full."""
        at, read, _ = self._start[entry.stderr]
        self._repeats[entry.stderr] += entry.at == at
        if entry.at < at or (entry.at == at and self._repeats[entry.stderr] <= read):
            return True
        if shown:
            self._size += len(json.dumps(entry.text)) + _LINE_OVERHEAD
            if self._lines and self._size > _PAGE_BYTES:
                self._more = True
                return False
            stream = "stderr" if entry.stderr else "stdout"
            when = _EPOCH + timedelta(microseconds=entry.at // 1000)
            self._lines.append(LogLine(stream=stream, text=entry.text, at=when))
        at, read, _ = self._position[entry.stderr]
        read = read + 1 if entry.at == at else 1
        self._position[entry.stderr] = Mark(entry.at, read, not entry.data.endswith(b"\n"))
        return True

    def finish(self) -> LogPage:
        cursor = ":".join(map(str, self._position))
        return LogPage(lines=tuple(self._lines), cursor=cursor, more=self._more)


async def read_page(engine: Engine, container: str | None, query: LogQuery) -> LogPage:
    """Without a container there are no lines yet, but there is a cursor to wait at."""
    if query.cursor is None:
        since = query.since.astimezone(UTC) - _EPOCH if query.since else timedelta()
        page = Page([Mark(max(since // timedelta(microseconds=1), 0) * 1000)] * 2)
    elif cursor := _CURSOR.fullmatch(query.cursor):
        marks = cursor.group(1, 2, 3), cursor.group(4, 5, 6)
        page = Page([Mark(int(at), int(read), bool(dash)) for at, read, dash in marks])
    else:
        return LogPage(error="the cursor is not from an earlier page")
    if container is None:
        return page.finish()
    if query.cursor is None and query.tail is not None:
        return await _tail(engine, container, page, max(query.tail, 0))
    if query.cursor is not None and not page.begins_mid_line:
        # The Engine finds the end of a log at once, but a time only by reading all of it.
        # The pieces of a line can only be counted from its first, which may not be recent.
        recent = [entry async for entry in _entries(engine, container, page.since, _RECENT_LINES)]
        if len(recent) < _RECENT_LINES or page.begins_after(recent[0]):
            all(page.add(entry) for entry in recent)
            return page.finish()
    async with aclosing(_entries(engine, container, page.since, None)) as entries:
        async for entry in entries:
            if not page.add(entry):
                break
    return page.finish()


async def last_errors(engine: Engine, container: str) -> str:
    entries = _entries(engine, container, 0, _RECENT_LINES)
    lines = [entry.text async for entry in entries if entry.stderr]
    return "\n".join(lines[-_STDERR_LINES:]).rstrip()[-_STDERR_CHARACTERS:]


async def _tail(engine: Engine, container: str, page: Page, count: int) -> LogPage:
    """The lines before the tail are read too, since they place the cursor in both streams."""
    asked = count + _RECENT_LINES
    entries = [entry async for entry in _entries(engine, container, page.since, asked)]
    if len(entries) >= asked:
        streams = [[entry.at for entry in entries if entry.stderr == which] for which in (0, 1)]
        meanwhile = entries[_RECENT_LINES // 2].at
        starts = [times[0] if times else meanwhile for times in streams]
        page = Page([Mark(at) for at in starts])
        if any(len(set(times)) == 1 for times in streams):
            # A stream's last line may have begun earlier, and the cursor counts all its pieces.
            again = _entries(engine, container, min(starts), None)
            entries = [entry async for entry in again if not page.begins_after(entry)]
    hidden = len(entries) - count
    all(page.add(entry, shown=index >= hidden) for index, entry in enumerate(entries))
    return page.finish()


async def _entries(
    engine: Engine, container: str, since: int, tail: int | None
) -> AsyncGenerator[Entry]:
    async with engine.stream(
        "GET",
        f"/containers/{container}/logs",
        stdout=1,
        stderr=1,
        timestamps=1,
        since=f"{since // _SECOND}.{since % _SECOND:09}",
        tail="all" if tail is None else tail,
    ) as response:
        while frame := await response.frame():
            stamp, _, data = frame[1].partition(b" ")
            try:
                seconds = datetime.fromisoformat(f"{stamp[:19].decode()}Z").timestamp()
                at = int(seconds) * _SECOND + int(stamp[20:29])
            except ValueError:
                continue  # The Engine's own complaint, such as about a torn file.
            yield Entry(frame[0], at, data)
