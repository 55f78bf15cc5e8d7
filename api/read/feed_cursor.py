"""One reader's place in the feed. It moves on without a gap, or not at all."""

from collections.abc import Callable
from typing import Self

from covey.bus.feed.reader import PAGE, FeedEvent, FeedReader, StreamState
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


def gap_at(position: str, before: FeedEvent | None, after: FeedEvent) -> str | None:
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
    def __init__(self, feed: FeedReader, state: StreamState, number: int, position: str) -> None:
        self._feed = feed
        self._state = state
        self._number = number
        """Of the last message that was read."""
        self._before: FeedEvent | None = None
        self._proven = True
        """Whether the next event past `position` is known to follow it."""
        self.position = position

    @classmethod
    async def after(cls, feed: FeedReader, store: Store, position: str) -> Self:
        state = await feed.state()
        low, high = state.first - 1, state.last
        before = None
        while low < high:
            middle = (low + high + 1) // 2
            [event] = await feed.read(state, range(middle, middle + 1))
            if event is None or event.position <= position:
                low, before = middle, event
            else:
                high = middle - 1
        cursor = cls(feed, state, low, position)
        cursor._before, cursor._proven = before, False
        if low < state.last:
            [event] = await feed.read(state, range(low + 1, low + 2))
            cursor._prove(event)
        elif before is None or commit_of(before.position) != commit_of(position):
            head = (await store.read_log(None)).head
            if commit_of(position) > head:
                raise Gone(position, _FOREIGN)
            if before is None and state.last:  # Every event has expired.
                if position != after_commit(*head):
                    raise Gone(position, _TOO_OLD)
                cursor._proven = True
        return cursor

    @classmethod
    async def before_last(
        cls, feed: FeedReader, store: Store, count: int, admits: Callable[[FeedEvent], bool]
    ) -> Self:
        """Ahead of the last `count` events that are admitted; with 0, at the feed's end."""
        state = await feed.state()
        floor = max(state.first, state.last - MOST_RECENT)
        oldest = None
        for top in range(state.last, floor - 1, -PAGE):
            numbers = range(top, max(top - min(PAGE, count * PAGE + 1), floor - 1), -1)
            for event in filter(None, await feed.read(state, numbers)):
                if not count:
                    return cls(feed, state, event.number, event.position)
                count -= admits(event)
                oldest = event
        if oldest:
            return cls(feed, state, oldest.number - 1, "")
        return cls(feed, state, state.last, after_commit(*(await store.read_log(None)).head))

    @property
    def at_end(self) -> bool:
        """Of the feed as it was when this last waited, or began."""
        return self._number >= self._state.last

    async def wait(self, seconds: float) -> None:
        self._state = await self._feed.wait_for_more(self._state, seconds)

    async def advance(self) -> list[FeedEvent]:
        """The next page of events. It may be empty while the relay is behind `position`."""
        numbers = range(self._number + 1, min(self._number + PAGE, self._state.last) + 1)
        events: list[FeedEvent] = []
        for event in await self._feed.read(self._state, numbers):
            if event is None and events:
                break
            if event is None or event.position > self.position:
                events.append(event := self._prove(event))
                self.position = event.position
            self._number, self._before = event.number, event
        return events

    def _prove(self, event: FeedEvent | None) -> FeedEvent:
        if event is None:
            raise Gone(self.position or "at the feed's start", _TOO_OLD)
        if not self._proven and (why := gap_at(self.position, self._before, event)):
            raise Gone(self.position, why)
        self._proven = True
        return event
