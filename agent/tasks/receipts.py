"""The receipts of the runs' tasks that this node was told to start. No I/O: the ledger stores them.

They are kept as the lines of their file, since thousands are held and they are seldom read.
"""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from covey.schemas.base import from_json, to_json
from covey.schemas.protocol import Assignment, Report, RunReceipt

KEPT = 10_000

_FORGOTTEN = "."
"""In place of a uid, it marks the line whose epoch is `forgotten`."""


class _Entry(NamedTuple):
    epoch: int
    finished: bool
    line: bytes


class Write(NamedTuple):
    """What to store next."""

    data: bytes
    receipts: dict[str, bytes]
    whole: bool
    """The data replaces the file. Otherwise it is appended."""


class Receipts:
    def __init__(self, stored: bytes = b"") -> None:
        """`stored` is the content of the file. A torn line spoils only itself."""
        self.forgotten: int | None = None
        """The highest epoch of any receipt that was dropped."""
        self._entries: dict[str, _Entry] = {}
        self._unwritten: dict[str, bytes] = {}
        self._never_written: set[str] = set()
        self._has_dropped = False
        for line in stored.split(b"\n"):
            checksum, _, body = line.partition(b" ")
            if checksum == _checksum(body):
                uid, epoch, finished, _ = body.split(b" ", 3)
                self._entries[uid.decode()] = _Entry(int(epoch), finished == b"1", line)
        if mark := self._entries.pop(_FORGOTTEN, None):
            self.forgotten = mark.epoch

    def __contains__(self, uid: str) -> bool:
        return uid in self._entries

    def is_stored(self, uid: str) -> bool:
        return uid in self._entries and uid not in self._never_written

    def issue(self, assignment: Assignment) -> None:
        """Make a receipt if this tells the node to start a run's task, and it has none."""
        if assignment.ticket and assignment.run and assignment.uid not in self._entries:
            self._never_written.add(assignment.uid)
            self._put(RunReceipt(assignment=assignment))

    def finish(self, final: Report) -> bool:
        """Add a task's final report, and return whether a receipt was waiting for it."""
        entry = self._entries.get(final.uid)
        if entry and not entry.finished and (receipt := _parse(entry.line)):
            self._put(replace(receipt, final=final))
            return True
        return False

    def final(self, uid: str) -> Report | None:
        entry = self._entries.get(uid)
        receipt = _parse(entry.line) if entry and entry.finished else None
        return receipt.final if receipt else None

    def unfinished(self) -> list[str]:
        return [uid for uid, entry in self._entries.items() if not entry.finished]

    def newest_first(self) -> Iterator[RunReceipt]:
        """All that there are now. Each is parsed only when its turn comes."""
        lines = [entry.line for entry in sorted(self._entries.values(), reverse=True)]
        return filter(None, map(_parse, lines))

    def trim(self) -> list[str]:
        """Drop the oldest finished receipts, many at a time, and return their uids."""
        excess, at_least = len(self._entries) - KEPT, KEPT // 4
        if excess < at_least:
            return []
        finished = sorted((e.epoch, uid) for uid, e in self._entries.items() if e.finished)
        if len(dropped := finished[:excess]) < at_least:
            return []
        for epoch, uid in dropped:
            del self._entries[uid]
            self.forgotten = max(epoch, self.forgotten or 0)
        self._has_dropped = True
        return [uid for _, uid in dropped]

    def next_write(self) -> Write | None:
        """What the file lacks. Call `written` once that is on the disk."""
        if self._has_dropped:
            mark = _line(_FORGOTTEN, self.forgotten or 0, True, b"")
            lines = [mark, *(entry.line for entry in self._entries.values())]
            return Write(b"\n".join(lines), dict(self._unwritten), whole=True)
        data = b"".join(b"\n" + line for line in self._unwritten.values())
        return Write(data, dict(self._unwritten), whole=False) if data else None

    def written(self, write: Write) -> None:
        self._has_dropped &= not write.whole
        for uid, line in write.receipts.items():
            self._never_written.discard(uid)
            if self._unwritten.get(uid) is line:
                del self._unwritten[uid]

    def _put(self, receipt: RunReceipt) -> None:
        uid, epoch, finished = receipt.assignment.uid, receipt.assignment.epoch, bool(receipt.final)
        line = self._unwritten[uid] = _line(uid, epoch, finished, to_json(receipt))
        self._entries[uid] = _Entry(epoch, finished, line)


def _line(uid: str, epoch: int, finished: bool, text: bytes) -> bytes:
    body = b"%b %d %d %b" % (uid.encode(), epoch, finished, text)
    return b"%b %b" % (_checksum(body), body)


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(b" " + body)  # Without the space, "00000000" would be a valid line.


def _parse(line: bytes) -> RunReceipt | None:
    with suppress(ValueError):
        return from_json(RunReceipt, line.split(b" ", 4)[4])
    return None
