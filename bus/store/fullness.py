"""Which commits a full Redis still takes: those that report on what runs, or that make room."""

from collections.abc import Iterable

from covey.bus.cache.view import Change
from covey.bus.store.commit import Commit, Write
from covey.schemas.objects.gc import Sweep
from covey.schemas.objects.kind_info import API


def adds_objects(changes: Iterable[Change | Write]) -> bool:
    """A request to collect garbage does not count."""
    return any(each.old is None and not isinstance(each.new, Sweep) for each in changes)


def needs_room(commit: Commit) -> bool:
    """Updates take little but the log, which is trimmed. A user's may ask for more, though."""
    if commit.writer != API:
        return adds_objects(commit.writes)
    return not any(write.new is None or write.kind is Sweep for write in commit.writes)
