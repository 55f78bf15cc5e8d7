"""From a task to what it runs, whatever kind of object owns it.

Every owner stores its tasks' spec as a ServiceVersion that it owns, under the name that
`version_name` gives. So a controller that watches that one kind can run any owner's tasks.
"""

from datetime import timedelta

from covey.bus.cache.view import View
from covey.schemas import ServiceVersion, Task
from covey.schemas.objects.run_spec import RunSpec


def run_spec(view: View, task: Task) -> RunSpec:
    """A version is kept for as long as a task points at it, so a placed task always has one."""
    return view.all(ServiceVersion)[task.version_key].spec


def min_healthy_of(view: View, task: Task) -> timedelta:
    """How long the task must stay ready before another may be stopped in its favour."""
    return view.all(ServiceVersion)[task.version_key].spec.update.min_healthy
