"""A task's template spec, whatever kind of object owns it, and what its `disconnect` policy means.

Every owner stores its tasks' spec as a ServiceVersion that it owns, under the name that
`version_name` gives. So a controller that watches that one kind can run any owner's tasks.
"""

from datetime import datetime, timedelta

from covey.bus.cache.view import View
from covey.schemas import ServiceVersion, Task
from covey.schemas.objects.template_spec import TemplateSpec

_MARGIN = timedelta(seconds=1)
_CLOCK_DRIFT = 1.01


def template_spec(view: View, task: Task) -> TemplateSpec:
    """A version is kept for as long as a task points at it, so a placed task always has one."""
    return view.all(ServiceVersion)[task.version_key].spec


def min_healthy_of(view: View, task: Task) -> timedelta:
    """How long the task must stay ready before another may be stopped in its favour."""
    return view.all(ServiceVersion)[task.version_key].spec.update.min_healthy


def is_fenced(spec: TemplateSpec) -> bool:
    return spec.disconnect.policy == "fence"


def fence_time(spec: TemplateSpec) -> timedelta:
    """How long after its last renewal a fenced task has certainly been ended by its own node."""
    stop = spec.task.stop
    lease = spec.disconnect.after or timedelta()
    return (lease + stop.delay + stop.grace) * _CLOCK_DRIFT + _MARGIN


def replaceable_at(task: Task, spec: TemplateSpec) -> datetime | None:
    """When another task may start although this one has not ended. None is "not until it has"."""
    lost_at = task.status.lost_at
    if not task.status.lost or lost_at is None or is_fenced(spec):
        return None
    return lost_at + (spec.disconnect.after or timedelta())
