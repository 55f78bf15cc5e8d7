"""Reading the runner's logs in pages. A cursor is a segment's number and an offset in it."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ..schemas.protocol import LogLine, LogPage, LogQuery
from .runner.logs import STDERR, segments

_PAGE_BYTES = 128 * 1024
_LINE_OVERHEAD = len('{"stream":"stdout","text":,"at":"2000-01-01T00:00:00.000000Z"},')
_EPOCH = datetime.fromtimestamp(0, UTC)
_STAMP = re.compile(rb"([0-9]{1,17}) ")
_CURSOR = re.compile(r"([0-9]{1,15}):([0-9]{1,12})")

Position = tuple[int, int]


def read_page(directory: Path, query: LogQuery) -> LogPage:
    """A cursor whose segment has been rotated away continues at the oldest line kept."""
    try:
        if query.cursor is None:
            start = (0, 0) if query.tail is None else _start_of_tail(directory, query.tail)
            if query.since:
                start = max(start, _start_since(directory, query.since))
        elif cursor := _CURSOR.fullmatch(query.cursor):
            start = int(cursor[1]), int(cursor[2])
        else:
            return LogPage(error="the cursor is not from an earlier page")
        return _page_from(directory, start)
    except OSError as error:
        return LogPage(error=f"cannot read the log: {error.strerror}")


def _page_from(directory: Path, position: Position) -> LogPage:
    lines: list[LogLine] = []
    size, more = 0, False
    for stored, after in _stored_lines(directory, position):
        line = _parse(stored)
        size += len(json.dumps(line.text)) + _LINE_OVERHEAD  # Escapes can grow it sixfold.
        if more := bool(lines) and size > _PAGE_BYTES:
            break
        lines.append(line)
        position = after
    return LogPage(lines=tuple(lines), cursor=f"{position[0]}:{position[1]}", more=more)


def _stored_lines(directory: Path, start: Position) -> Iterator[tuple[bytes, Position]]:
    for segment in segments(directory):
        if segment < start[0]:
            continue
        with suppress(FileNotFoundError), (directory / str(segment)).open("rb") as file:
            offset = file.seek(start[1] if segment == start[0] else 0)
            for stored in file:
                if not stored.endswith(b"\n"):
                    break  # It is being written.
                offset += len(stored)
                yield stored[:-1], (segment, offset)


def _start_of_tail(directory: Path, count: int) -> Position:
    count = max(count, 0)
    for segment in reversed(segments(directory)):
        with suppress(FileNotFoundError):
            data = (directory / str(segment)).read_bytes()
            held = data.count(b"\n")
            if held > count:
                return segment, len(data.rsplit(b"\n", count + 1)[0]) + 1
            if held == count:
                return segment, 0
            count -= held
    return 0, 0


def _start_since(directory: Path, since: datetime) -> Position:
    """Lines are in the order of their times, unless the node's clock has been set back."""
    since = since if since.tzinfo else since.replace(tzinfo=UTC)
    end = 0, 0
    for segment in segments(directory):
        with suppress(FileNotFoundError):
            lines = (directory / str(segment)).read_bytes().split(b"\n")[:-1]
            earlier = bisect_left(lines, since, key=lambda stored: _time_of(stored) or _EPOCH)
            end = segment, sum(map(len, lines[:earlier])) + earlier
            if earlier < len(lines):
                break
    return end


def _time_of(stored: bytes) -> datetime | None:
    """A write that a full disk cut short can leave a line without one."""
    stamp = _STAMP.match(stored)
    return _EPOCH + timedelta(microseconds=int(stamp[1])) if stamp else None


def _parse(stored: bytes) -> LogLine:
    stream, _, text = stored.partition(b" ")[2].partition(b" ")
    return LogLine(
        stream="stderr" if stream == STDERR else "stdout",
        text=text.removesuffix(b"\r").decode(errors="replace"),
        at=_time_of(stored),
    )
