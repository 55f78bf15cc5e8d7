"""What both drivers do to read a log: fill pages, find a tail, and hold a read between pages.

A read takes a snapshot when it is asked for. So it ends, however fast the task writes, and rotation
takes nothing from under it.
"""

import asyncio
import base64
import json
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from covey.schemas.protocol import LogLine, LogPage, LogQuery

EPOCH = datetime.fromtimestamp(0, UTC)
BAD_CURSOR = "the cursor is not from an earlier page"
ROTATED = "output is missing here: the node keeps only the end of a long log"
LOOK_BACK = 200
"""How many pieces of the other stream a tail passes over, to find where a line began."""

_PAGE_BYTES = 128 * 1024
_LINE_OVERHEAD = len(
    '{"stream":"stdout","text":,"at":"2000-01-01T00:00:00.000000Z","partial":false,"raw":""},'
)
_PAGE_TIMEOUT = 2.0
"""After this long, an empty page tells the client to ask again. The API waits a few seconds."""
_HOLD_TIME = 60.0
_MOST_HELD = 16

Pages = Iterator[LogPage]
Snapshot = Callable[[LogQuery, datetime | None], Awaitable[Pages]]
"""Takes a snapshot of a log. Given a time, it leaves out what was written later."""


class Piece(NamedTuple):
    """A line with its newline, or a part of one."""

    stderr: bool
    data: bytes
    at: datetime | None

    @property
    def ends_line(self) -> bool:
        return self.data.endswith(b"\n")


class Page:
    def __init__(self, gap: str | None = None) -> None:
        self._gap = gap
        self._lines: list[LogLine] = []
        self._size = 0

    def add(self, piece: Piece) -> bool:
        """Add a piece, or return False if it does not fit."""
        line = _line_of(piece)
        # Escapes can grow a text sixfold.
        self._size += len(json.dumps(line.text)) + len(line.raw or "") + _LINE_OVERHEAD
        if self._lines and self._size > _PAGE_BYTES:
            return False
        if self._lines and self._lines[-1].partial and self._lines[-1].stream == line.stream:
            begun = self._lines.pop()
            line = _line_of(Piece(piece.stderr, begun.data + piece.data, begun.at))
        self._lines.append(line)
        return True

    def finish(self, cursor: str, *, more: bool) -> LogPage:
        return LogPage(lines=tuple(self._lines), cursor=cursor, more=more, gap=self._gap)


def _line_of(piece: Piece) -> LogLine:
    written = piece.data.removesuffix(b"\n")
    text = (written.removesuffix(b"\r") if piece.ends_line else written).decode(errors="replace")
    return LogLine(
        stream="stderr" if piece.stderr else "stdout",
        text=text,
        at=piece.at,
        partial=not piece.ends_line,
        raw=None if text.encode() == written else base64.b64encode(written).decode(),
    )


class Tail(NamedTuple):
    pieces: int
    lines: int
    certain: bool
    """Earlier pieces than those given would make no difference."""


def find_tail(backwards: Iterable[tuple[bool, bool]], count: int) -> Tail:
    """Find where the last lines begin, given each piece's `stderr` and `ends_line`, last first."""
    taken = lines = 0
    seen: set[bool] = set()
    unbegun: set[bool] = set()
    for number, (stream, ends_line) in enumerate(backwards, 1):
        if ends_line or stream not in seen:
            seen.add(stream)
            unbegun.discard(stream)
            if lines < count:
                lines += 1
                unbegun.add(stream)
        if stream in unbegun:
            taken = number
        if lines >= count and (not unbegun or number - taken >= LOOK_BACK):
            return Tail(taken, lines, certain=True)
    return Tail(taken, lines, certain=False)


class _Held(NamedTuple):
    next_page: asyncio.Task[tuple[LogPage, Pages]]
    expiry: asyncio.TimerHandle


class LogReads:
    """Holds reads between pages. While there is `more`, a cursor ends in the read's start time.

    A read that is no longer held begins again at the cursor, and still stops at that time.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._held: dict[tuple[str, str | None], _Held] = {}

    async def read(self, query: LogQuery) -> LogPage:
        position, resumed, asked = (query.cursor or "").partition("@")
        if held := self._held.pop((query.uid, query.cursor), None):
            held.expiry.cancel()
            next_page = held.next_page
        elif not resumed:
            asked = str(time.time_ns() // 1000)
            next_page = asyncio.create_task(self._begin(query, None))
        elif asked.isascii() and asked.isdigit() and len(asked) <= 17:
            until = EPOCH + timedelta(microseconds=int(asked))
            next_page = asyncio.create_task(
                self._begin(replace(query, cursor=position or None), until)
            )
        else:
            return LogPage(error=BAD_CURSOR)
        await asyncio.wait([next_page], timeout=_PAGE_TIMEOUT)
        page = LogPage(cursor=position, more=True)
        if next_page.done():
            page, rest = next_page.result()
            if not page.more:
                return page
            next_page = asyncio.create_task(_next_page(rest))
        page = replace(page, cursor=f"{page.cursor}@{asked}")
        self._hold((query.uid, page.cursor), next_page)
        return page

    async def _begin(self, query: LogQuery, until: datetime | None) -> tuple[LogPage, Pages]:
        return await _next_page(await self._snapshot(query, until))

    def _hold(
        self, key: tuple[str, str | None], next_page: asyncio.Task[tuple[LogPage, Pages]]
    ) -> None:
        self._drop(key)
        if len(self._held) >= _MOST_HELD:
            self._drop(next(iter(self._held)))
        expiry = asyncio.get_running_loop().call_later(_HOLD_TIME, self._drop, key)
        self._held[key] = _Held(next_page, expiry)

    def _drop(self, key: tuple[str, str | None]) -> None:
        if held := self._held.pop(key, None):
            held.expiry.cancel()
            held.next_page.cancel()


async def _next_page(pages: Pages) -> tuple[LogPage, Pages]:
    return await asyncio.to_thread(next, pages), pages
