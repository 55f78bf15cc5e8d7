import pytest

from covey.api.read.feed_cursor import gap_at
from covey.bus.feed.reader import FeedEvent
from covey.schemas.api.events import RESET, after_commit, sequence_of


@pytest.mark.parametrize(
    ("era", "commit", "next_type", "follows"),
    [
        (10, 5, "covey.task.updated", True),
        (20, 8, "covey.task.updated", True),
        (10, 6, "covey.task.updated", False),  # Listed, then lost before the relay read it.
        (10, 6, RESET, True),
        (15, 6, RESET, False),
    ],
)
def test_a_position_between_two_eras_must_be_of_this_history(era, commit, next_type, follows):
    before = FeedEvent(7, sequence_of(10, 5, 0), "covey.task.updated", None, None, None, b"")
    after = FeedEvent(8, sequence_of(20, 9, 0), next_type, None, None, None, b"")
    assert (gap_at(after_commit(era, commit), before, after) is None) == follows
