"""Reads a container's log from the Engine, in pages.

Times do not give a log's order: the streams are timed apart, and all the pieces of a long line bear
the time of the first. So a cursor names an entry, and a read takes ever more of the log's end until
it has that entry. If the whole log lacks it, rotation has overtaken the reader.
"""

import asyncio
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import NamedTuple

from covey.agent.drivers.docker.engine.api import NOT_FOUND, EngineError, Json, Refused
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.log_formats import (
    HEAD,
    STAMP,
    Entry,
    is_short_piece,
    may_have_rotated,
    restore_newlines,
    terminal_entries,
)
from covey.agent.drivers.shared.logs import (
    BAD_CURSOR,
    EPOCH,
    LOOK_BACK,
    ROTATED,
    LogReads,
    Page,
    Pages,
    Piece,
    find_tail,
)
from covey.schemas.protocol import LogPage, LogQuery

_REFUSALS: dict[int, str] = {
    NOT_FOUND: "the log was removed together with the task's container",
    HTTPStatus.NOT_IMPLEMENTED: "there is no log, since its logging driver keeps none on the node",
}
_FULL = "earlier output may be missing: the node keeps only the end of a long log"
_FIRST_WINDOW, _GROWTH, _LARGEST_WINDOW = 16, 16, 10_000
_STDERR_CHARACTERS = 2048
_CURSOR = re.compile(r"(?:([oe][0-9TZ:.-]{30})/([0-9]{1,10}))?~([0-9]{1,9})")

_CURSOR_OF_TIMES = re.compile(r"([0-9]{1,19})\.[0-9]+-?:([0-9]{1,19})\.[0-9]+-?")
"""A cursor from an earlier release's agent. `logs --follow` outlasts an upgrade."""

_KEEPS_NEWLINES_FROM = "1.42"


class Position(NamedTuple):
    """`after` entries past the first one with this head and checksum, or past the log's start."""

    head: bytes = b""
    checksum: int = 0
    after: int = 0

    def __str__(self) -> str:
        anchor = f"{self.head.decode()}/{self.checksum}" if self.head else ""
        return f"{anchor}~{self.after}"


class Window(NamedTuple):
    """The end of a log."""

    entries: list[Entry]
    whole: bool


class Start(NamedTuple):
    entry: int
    gap: str | None = None


class ContainerLogs:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._reads = LogReads(self._snapshot)

    async def read(self, container: str | None, query: LogQuery) -> LogPage:
        """Read a page. With no container yet, it has no lines but a cursor to wait at."""
        return await self._reads.read(replace(query, uid=container or ""))

    async def _snapshot(self, query: LogQuery, until: datetime | None) -> Pages:
        position = None
        if times := _CURSOR_OF_TIMES.fullmatch(query.cursor or ""):
            latest = timedelta(microseconds=max(map(int, times.groups())) // 1000 + 1)
            query = LogQuery(uid=query.uid, since=EPOCH + latest)
        elif query.cursor is not None:
            if not (cursor := _CURSOR.fullmatch(query.cursor)):
                return iter([LogPage(error=BAD_CURSOR)])
            position = Position((cursor[1] or "").encode(), int(cursor[2] or 0), int(cursor[3]))
        try:
            for size in _window_sizes(query, position):
                window = await self._window(query.uid, size)
                if start := await asyncio.to_thread(find_start, window, query, position):
                    if start.gap == _FULL and not await self._is_full(query.uid, window):
                        start = Start(0)
                    return pages_from(window, start, until)
        except EngineError as error:
            known = _REFUSALS.get(error.status) if isinstance(error, Refused) else None
            return iter([LogPage(error=known or f"cannot read the log: {error}")])
        raise AssertionError("a whole log has a start")

    async def _window(self, container: str, size: int | None) -> Window:
        entries = await _entries(self._engine, container, size) if container else []
        if any(map(is_short_piece, entries)):
            found = await self._engine.call("GET", f"/containers/{container}/json")
            # The Engine's copy of what other drivers send away is in `local`'s format too.
            local = found["HostConfig"]["LogConfig"]["Type"] not in ("json-file", "journald")
            if local and await self._engine.version() < _KEEPS_NEWLINES_FROM:
                restore_newlines(entries, running=found["State"]["Running"])
        return Window(entries, whole=size is None or len(entries) < size)

    async def _is_full(self, container: str, window: Window) -> bool:
        if not window.entries:
            return False
        found = await self._engine.call("GET", f"/containers/{container}/json")
        return await asyncio.to_thread(may_have_rotated, window.entries, found)


async def _entries(engine: Engine, container: str, last: int | None) -> list[Entry]:
    entries: list[Entry] = []
    wanted: Json = {"stdout": 1, "stderr": 1, "timestamps": 1, "tail": last or "all"}
    async with engine.stream("GET", f"/containers/{container}/logs", **wanted) as response:
        if not await response.has_frames():
            return await asyncio.to_thread(terminal_entries, await response.read_all())
        while frame := await response.frame():
            if STAMP.match(frame[1]):  # The Engine's own errors have no timestamp.
                entries.append((b"e" if frame[0] else b"o") + frame[1])
    return entries


def _window_sizes(query: LogQuery, position: Position | None) -> Iterator[int | None]:
    """Yield growing sizes. The Engine finds a log's end at once, but must read all for the rest."""
    if position is None and query.tail is not None:
        size = query.tail + LOOK_BACK + 1
        yield size
        size *= _GROWTH
    else:
        size = _FIRST_WINDOW
    from_start = not position.head if position else query.tail is None and not query.since
    while size <= _LARGEST_WINDOW and not from_start:
        yield size
        size *= _GROWTH
    yield None


def find_start(window: Window, query: LogQuery, position: Position | None) -> Start | None:
    """Return where the read starts, or None if it takes more of the log to tell."""
    entries, whole = window
    if position and position.head:
        return _start_at(window, position)
    if position and position.after:
        return Start(min(position.after, len(entries)))
    starts: list[int] = []
    if position is None and query.tail is not None:
        kinds = ((entry.startswith(b"e"), entry.endswith(b"\n")) for entry in reversed(entries))
        tail = find_tail(kinds, query.tail)
        if tail.certain or (whole and tail.lines == query.tail):
            starts.append(len(entries) - tail.pieces)
    if position is None and query.since:
        since = query.since.astimezone(UTC).replace(tzinfo=None).isoformat("T", "microseconds")
        first = next((n for n, each in enumerate(entries) if each[1:27] >= since.encode()), None)
        if first != 0 and entries:
            starts.append(len(entries) if first is None else first)
    if starts and (whole or any(entry.endswith(b"\n") for entry in entries[: max(starts)])):
        return Start(max(starts))
    return Start(0, _FULL) if whole else None


def _start_at(window: Window, position: Position) -> Start | None:
    for number, entry in enumerate(window.entries):
        if entry.startswith(position.head) and _checksum(entry) == position.checksum:
            # A piece of a long line may have a duplicate further back.
            if not (window.whole or (entry.endswith(b"\n") and not position.after)):
                return None
            return Start(min(number + 1 + position.after, len(window.entries)))
    return Start(0, ROTATED) if window.whole else None


def _checksum(entry: Entry) -> int:
    return zlib.crc32(entry.removesuffix(b"\n"))


def pages_from(window: Window, start: Start, until: datetime | None) -> Pages:
    page, entries = Page(start.gap), window.entries
    for number in range(start.entry, len(entries)):
        entry = entries[number]
        at = datetime.fromisoformat(entry[1 : HEAD - 1].decode())
        if until and at > until:
            yield page.finish(str(_position(window, number)), more=False)
            return
        while not page.add(Piece(entry.startswith(b"e"), entry[HEAD:], at)):
            yield page.finish(str(_position(window, number)), more=True)
            page = Page()
    yield page.finish(str(_position(window, len(entries))), more=False)


def _position(window: Window, read: int) -> Position:
    """Return a position anchored at the last entry read that has no duplicate before it."""
    entries = window.entries
    for number in reversed(range(read)):
        entry = entries[number]
        if entry.endswith(b"\n"):
            first = not number or entries[number - 1] != entry
        else:
            first = window.whole and entries.index(entry) == number
        if first:
            return Position(entry[: HEAD - 1], _checksum(entry), read - 1 - number)
    return Position(after=read)


async def last_errors(engine: Engine, container: Json) -> str:
    entries = await _entries(engine, container["Id"], _FIRST_WINDOW)
    stream = b"o" if container["Config"]["Tty"] else b"e"  # A terminal has only the one.
    errors = b"".join(entry[HEAD:] for entry in entries if entry.startswith(stream))
    return errors.decode(errors="replace").rstrip()[-_STDERR_CHARACTERS:]
