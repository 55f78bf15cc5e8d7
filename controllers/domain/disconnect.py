"""What a `disconnect` policy means for a task whose node is silent."""

from datetime import datetime, timedelta

from covey.schemas import Task
from covey.schemas.objects.run_spec import RunSpec

_MARGIN = timedelta(seconds=1)
_CLOCK_DRIFT = 1.01


def is_fenced(spec: RunSpec) -> bool:
    return spec.disconnect.policy == "fence"


def fence_time(spec: RunSpec) -> timedelta:
    """How long after its last renewal a fenced task has certainly been ended by its own node."""
    stop = spec.task.stop
    lease = spec.disconnect.after or timedelta()
    return (lease + stop.delay + stop.grace) * _CLOCK_DRIFT + _MARGIN


def replaceable_at(task: Task, spec: RunSpec) -> datetime | None:
    """When another task may start although this one has not ended. None is "not until it has"."""
    lost_at = task.status.lost_at
    if not task.status.lost or lost_at is None or is_fenced(spec):
        return None
    return lost_at + (spec.disconnect.after or timedelta())
