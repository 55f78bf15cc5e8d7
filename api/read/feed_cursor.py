"""One reader's place in the feed. It moves on without a gap, or not at all."""

from collections.abc import Callable
from typing import Self

from covey.bus.feed.reader import PAGE, Extent, FeedStream, Record
from covey.bus.store.client import Store
from covey.bus.store.commit import Position
from covey.schemas import CoveyError
from covey.schemas.api.events import after_commit, sequence_of

MOST_RECENT = 10_000
"""How far back the recent events are looked for."""

_TOO_OLD = "is too old: the feed no longer has all the events after it"
_FOREIGN = "is not in this region's history: it is from another store, or was lost in a rewind"


class Gone(CoveyError):
    def __init__(self, position: str, why: str) -> None:
        super().__init__(f"position {position} {why}; list again, and go on from there")


def commit_of(position: str) -> Position:
    era, commit, _ = position.split("-")
    return Position(int(era), int(commit))


def gap_at(position: str, before: Record | None, after: Record) -> str | None:
    """Why `after` may not be the first event since `position`. `before` precedes it, if kept."""
    commit, then = commit_of(position), commit_of(after.position)
    if before is None:
        next_commit = sequence_of(commit.era, commit.sequence + 1, 0)
        adjacent = position == after_commit(*commit) and after.position == next_commit
        begins_feed = after.number == 1 and commit.era == then.era
        return None if adjacent or begins_feed else _TOO_OLD
    previous = commit_of(before.position)
    # An era's last commits can be lost before the relay has read them, but after a list has.
    known = commit == previous or commit.era == then.era
    return None if known or (after.is_reset and commit.era == previous.era) else _FOREIGN


class Cursor:
    def __init__(self, feed: FeedStream, extent: Extent, number: int, position: str) -> None:
        self._feed = feed
        self._extent = extent
        self._number = number
        """Of the last message that was read."""
        self._before: Record | None = None
        self._proven = True
        """Whether the next event past `position` is known to follow it."""
        self.position = position

    @classmethod
    async def after(cls, feed: FeedStream, store: Store, position: str) -> Self:
        extent = await feed.extent()
        low, high = extent.first - 1, extent.last
        before = None
        while low < high:
            middle = (low + high + 1) // 2
            [record] = await feed.read(extent, range(middle, middle + 1))
            if record is None or record.position <= position:
                low, before = middle, record
            else:
                high = middle - 1
        cursor = cls(feed, extent, low, position)
        cursor._before, cursor._proven = before, False
        if low < extent.last:
            [record] = await feed.read(extent, range(low + 1, low + 2))
            cursor._prove(record)
        elif before is None or commit_of(before.position) != commit_of(position):
            head = (await store.read_log(None)).head
            if commit_of(position) > head:
                raise Gone(position, _FOREIGN)
            if before is None and extent.last:  # Every event has expired.
                if position != after_commit(*head):
                    raise Gone(position, _TOO_OLD)
                cursor._proven = True
        return cursor

    @classmethod
    async def before_last(
        cls, feed: FeedStream, store: Store, count: int, admits: Callable[[Record], bool]
    ) -> Self:
        """Ahead of the last `count` events that are admitted; with 0, at the feed's end."""
        extent = await feed.extent()
        floor = max(extent.first, extent.last - MOST_RECENT)
        oldest = None
        for top in range(extent.last, floor - 1, -PAGE):
            numbers = range(top, max(top - min(PAGE, count * PAGE + 1), floor - 1), -1)
            for record in filter(None, await feed.read(extent, numbers)):
                if not count:
                    return cls(feed, extent, record.number, record.position)
                count -= admits(record)
                oldest = record
        if oldest:
            return cls(feed, extent, oldest.number - 1, "")
        return cls(feed, extent, extent.last, after_commit(*(await store.read_log(None)).head))

    @property
    def at_end(self) -> bool:
        """Of the feed as it was when this last waited, or began."""
        return self._number >= self._extent.last

    async def wait(self, seconds: float) -> None:
        self._extent = await self._feed.grown(self._extent, seconds)

    async def advance(self) -> list[Record]:
        """The next page of events. It may be empty while the relay is behind `position`."""
        numbers = range(self._number + 1, min(self._number + PAGE, self._extent.last) + 1)
        records: list[Record] = []
        for record in await self._feed.read(self._extent, numbers):
            if record is None and records:
                break
            if record is None or record.position > self.position:
                records.append(record := self._prove(record))
                self.position = record.position
            self._number, self._before = record.number, record
        return records

    def _prove(self, record: Record | None) -> Record:
        if record is None:
            raise Gone(self.position or "at the feed's start", _TOO_OLD)
        if not self._proven and (why := gap_at(self.position, self._before, record)):
            raise Gone(self.position, why)
        self._proven = True
        return record
