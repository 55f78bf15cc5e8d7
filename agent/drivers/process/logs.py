"""Reads the runner's logs in pages. A cursor is a segment's number and an offset in it."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from io import BufferedReader, BytesIO
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from covey.agent.drivers.process.runner.logs import STDERR, gap_file, segments
from covey.agent.drivers.shared.logs import (
    BAD_CURSOR,
    EPOCH,
    ROTATED,
    Page,
    Pages,
    Piece,
    find_tail,
)
from covey.schemas.protocol import LogPage, LogQuery

_UNWRITTEN = "output is missing here: the node could not write it, as when its disk is full"
_RECORD = re.compile(rb"(?:([0-9]{1,17}) )?(?:([oeOE]) )?")
_CURSOR = re.compile(r"([0-9]{1,15}):([0-9]{1,12})")

Position = tuple[int, int]


class _Segment(NamedTuple):
    number: int
    offset: int
    records: bytes
    """The records from the offset on, except one that is being written or was cut short."""
    follows_gap: bool


def read_pages(directory: Path, query: LogQuery, until: datetime | None = None) -> Pages:
    """A cursor whose segment has been rotated away continues at the oldest line kept."""
    cursor = _CURSOR.fullmatch(query.cursor or "")
    if query.cursor is not None and not cursor:
        yield LogPage(error=BAD_CURSOR)
        return
    start = (int(cursor[1]), int(cursor[2])) if cursor else (0, 0)
    try:
        held = _snapshot(directory, start)
    except OSError as error:
        yield LogPage(error=f"cannot read the log: {error.strerror}")
        return
    if not cursor and query.tail is not None:
        start = _start_of_tail(held, query.tail)
    if not cursor and query.since:
        start = max(start, _start_since(held, query.since))
    yield from _pages_from(held, start, until)


def _snapshot(directory: Path, start: Position) -> list[_Segment]:
    held: list[_Segment] = []
    with ExitStack() as stack:
        files: dict[int, BufferedReader] = {}
        for number in segments(directory):
            with suppress(FileNotFoundError):
                if number >= start[0]:
                    files[number] = stack.enter_context((directory / str(number)).open("rb"))
        for number, file in files.items():
            offset = file.seek(start[1] if number == start[0] else 0)
            data, follows_gap = file.read(), gap_file(directory, number).exists()
            held.append(_Segment(number, offset, data[: data.rfind(b"\n") + 1], follows_gap))
    return held


def _pages_from(held: list[_Segment], start: Position, until: datetime | None) -> Pages:
    (number, offset), page = start, Page()

    def cursor() -> str:
        return f"{number}:{offset}"

    for segment in held:
        if segment.number < number:
            continue
        if segment.number > number:
            rotated = segment is held[0] or segment.number > number + 1
            if rotated or segment.follows_gap:
                if segment is not held[0]:
                    yield page.finish(cursor(), more=True)
                page = Page(ROTATED if rotated else _UNWRITTEN)
            number, offset = segment.number, 0
        for record in BytesIO(segment.records[offset - segment.offset :]):
            piece = _parse(record)
            if until and piece.at and piece.at > until:
                yield page.finish(cursor(), more=False)
                return
            while not page.add(piece):
                yield page.finish(cursor(), more=True)
                page = Page()
            offset += len(record)
    yield page.finish(cursor(), more=False)


def _backwards(held: list[_Segment]) -> Iterator[tuple[Position, bytes]]:
    for segment in reversed(held):
        end = len(segment.records)
        while end:
            start = segment.records.rfind(b"\n", 0, end - 1) + 1
            yield (segment.number, start), segment.records[start:end]
            end = start


def _start_of_tail(held: list[_Segment], count: int) -> Position:
    pieces = (_parse(record) for _, record in _backwards(held))
    tail = find_tail(((piece.stderr, piece.ends_line) for piece in pieces), count)
    if tail.lines < count or not held:
        return 0, 0
    if not tail.pieces:
        return held[-1].number, len(held[-1].records)
    return next(islice(_backwards(held), tail.pieces - 1, None))[0]


def _start_since(held: list[_Segment], since: datetime) -> Position:
    """Search by time. Lines are in that order, unless the node's clock has been set back."""
    since = since if since.tzinfo else since.replace(tzinfo=UTC)
    start = 0, 0
    for segment in held:
        records = BytesIO(segment.records).readlines()
        if earlier := bisect_left(records, since, key=lambda record: _parse(record).at or EPOCH):
            start = segment.number, sum(map(len, records[:earlier]))
        if earlier < len(records):
            break
    return start


def _parse(record: bytes) -> Piece:
    head = _RECORD.match(record)
    assert head
    stream, data = head[2] or b"", record[head.end() :]
    at = EPOCH + timedelta(microseconds=int(head[1])) if head[1] else None
    return Piece(stream.lower() == STDERR, data[:-1] if stream.isupper() else data, at)
