"""How closely a process follows a task. Parsing what it will not look at is much of its work."""

from enum import IntEnum

from covey.bus.store.commit import Revisions
from covey.schemas import TaskState

_UNDER_WAY = tuple(f'{{"state":"{state}"'.encode() for state in TaskState if not state.finished)
_PLACEMENT = 2


class Interest(IntEnum):
    """What must be current in a task, besides its spec. The rest may lag until that changes."""

    END = 1
    """Its status, once it has ended."""
    PLACEMENT = 2
    """That, its placement, and its status until it is placed."""
    EVERYTHING = 3


def can_wait(interest: Interest, held: Revisions, revisions: Revisions, status: bytes) -> bool:
    """Whether an update to a task, which the view holds at other revisions, can be passed over."""
    if interest is Interest.EVERYTHING or not status.startswith(_UNDER_WAY):
        return False
    if held[:_PLACEMENT] != revisions[:_PLACEMENT]:
        return False
    return interest is Interest.END or held[_PLACEMENT] == revisions[_PLACEMENT] != 0
