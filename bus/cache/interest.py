"""How closely a process follows tasks. Skipping what it never reads saves much of its CPU."""

from enum import IntEnum

from covey.bus.store.commit import Revisions
from covey.bus.store.wire import Record
from covey.schemas import Task
from covey.schemas.objects.kinds import PARTS

_PLACEMENT = PARTS[Task].index("placement")


class Interest(IntEnum):
    """What must be current in a task, besides its spec. The rest may lag until that changes."""

    END = 1
    """Its status, once it has ended."""
    PLACEMENT = 2
    """That, its placement, and its status until it is placed."""
    EVERYTHING = 3


def can_skip(interest: Interest, held: Revisions, record: Record) -> bool:
    """Whether the cache may skip this update to a task, which it holds at the revisions `held`."""
    if interest is Interest.EVERYTHING or (state := record.task_state) is None or state.finished:
        return False
    revisions = record.revisions
    if held[:_PLACEMENT] != revisions[:_PLACEMENT]:
        return False
    return interest is Interest.END or held[_PLACEMENT] == revisions[_PLACEMENT] != 0
