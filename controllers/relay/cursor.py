"""Where the feed stands in the store's log, and whether it can go on from there."""

from enum import StrEnum
from typing import NamedTuple, Self

from covey.bus.backend import LogSlice
from covey.bus.store.commit import Position


class ResetReason(StrEnum):
    """Why the feed cannot go on, and starts over with a snapshot."""

    LOG_TRIMMED = "log-trimmed"
    STORE_REWOUND = "store-rewound"
    STREAM_LOST = "stream-lost"
    INTERRUPTED = "snapshot-interrupted"
    PLACE_UNKNOWN = "place-unknown"

    @property
    def message(self) -> str:
        return _MESSAGES[self]


_MESSAGES = {
    ResetReason.LOG_TRIMMED: "the store's log no longer has changes that were never published",
    ResetReason.STORE_REWOUND: "the store has lost changes that were published",
    ResetReason.STREAM_LOST: "the stream has lost events",
    ResetReason.INTERRUPTED: "the last snapshot was not finished",
    ResetReason.PLACE_UNKNOWN: "neither the stream nor the store says what was published last",
}


class Cursor(NamedTuple):
    """Published so far: every commit up to `position`, and `extra` events of its era after it."""

    position: Position
    extra: int = 0

    def __str__(self) -> str:
        return f"{self.position}-{self.extra}"


ResumePoint = Cursor | ResetReason

BEGINNING = Cursor(Position(0, 0))


def parse_resume_point(text: str) -> ResumePoint:
    try:
        if text in _MESSAGES:
            return ResetReason(text)
        era, sequence, extra = map(int, text.split("-"))
    except ValueError:
        return ResetReason.PLACE_UNKNOWN
    return Cursor(Position(era, sequence), extra)


class Checkpoint(NamedTuple):
    """The place that the feed had reached when the stream had taken `length` messages."""

    length: int
    place: ResumePoint

    def __str__(self) -> str:
        return f"{self.length} {self.place}"

    @classmethod
    def parse(cls, text: str) -> Self:
        length, place = text.split()
        return cls(int(length), parse_resume_point(place))


def resume(saved: Checkpoint | None, length: int, last_note: str | None) -> ResumePoint:
    """Where to go on, from the store's checkpoint and the stream's end. The store may lag."""
    if saved and saved.length > length:
        return ResetReason.STREAM_LOST
    if saved and saved.length == length:
        return saved.place
    if length == 0:
        return BEGINNING
    if last_note is not None:
        return parse_resume_point(last_note)
    if saved and isinstance(saved.place, Cursor):
        # Retention took the last message, but the log gives the same events each time.
        return Cursor(saved.place.position, saved.place.extra + length - saved.length)
    return ResetReason.PLACE_UNKNOWN


def reset_reason(cursor: Cursor, log: LogSlice) -> ResetReason | None:
    """Whether the log, read after the cursor, fails to continue from it."""
    reached = log.entries[0].follows if log.entries else log.head
    if reached == cursor.position:
        has_more = log.entries and log.entries[0].position.era == reached.era
        return ResetReason.STORE_REWOUND if cursor.extra and not has_more else None
    return ResetReason.STORE_REWOUND if reached < cursor.position else ResetReason.LOG_TRIMMED
