import pytest

from covey.bus.backend import LogSlice
from covey.bus.store.commit import Position
from covey.bus.store.wire import Entry
from covey.controllers.relay.cursor import (
    BEGINNING,
    Checkpoint,
    Cursor,
    ResetReason,
    reset_reason,
    resume,
)

AT = Position(7, 10)


@pytest.mark.parametrize(
    ("saved", "length", "note", "place"),
    [
        (None, 0, None, BEGINNING),
        (Checkpoint(5, Cursor(AT)), 5, "7-8-0", Cursor(AT)),
        (Checkpoint(3, BEGINNING), 5, "7-10-2", Cursor(AT, 2)),
        (Checkpoint(3, Cursor(AT, 1)), 5, None, Cursor(AT, 3)),
        (Checkpoint(6, Cursor(AT)), 5, "7-9-0", ResetReason.STREAM_LOST),
        (Checkpoint(0, ResetReason.STREAM_LOST), 0, None, ResetReason.STREAM_LOST),
        (Checkpoint(3, ResetReason.LOG_TRIMMED), 5, None, ResetReason.PLACE_UNKNOWN),
        (None, 5, None, ResetReason.PLACE_UNKNOWN),
        (None, 5, "", ResetReason.PLACE_UNKNOWN),
    ],
)
def test_the_feed_resumes_from_the_later_of_checkpoint_and_stream(saved, length, note, place):
    assert resume(saved, length, note) == place


def test_a_restart_is_a_break_only_if_it_lost_a_commit_that_was_partly_published():
    restarted = LogSlice(Position(8, 11), [Entry(Position(8, 11), AT, b"")])
    assert reset_reason(Cursor(AT), restarted) is None
    assert reset_reason(Cursor(AT, 1), restarted) is ResetReason.STORE_REWOUND
