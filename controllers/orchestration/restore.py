"""What a restore does with the tasks that had no node when the backup was taken.

Any of them may have run since. Only that node would know, and the scheduler could choose another,
so they are ended. A task that had a node needs nothing: its agent never starts it twice.
Nor does a run's task, which nodes' receipts settle.
"""

from dataclasses import replace
from datetime import datetime

from covey.bus.cache.view import View
from covey.controllers.domain.template_specs import template_spec
from covey.controllers.runtime.decision import Decision
from covey.schemas import Desired, Service, Task, TaskState
from covey.schemas.objects.task import TaskStatus

_MAY_HAVE_RUN = "it had no node in the restored backup, and may have run since"


def end_unplaced(view: View, now: datetime) -> Decision:
    """A slot then gets a new task, unless that could do harm: it gives up until the next apply."""
    decision = Decision()
    for task in view.all(Task).values():
        if task.placement or task.finished or task.spec.attempt:
            continue
        doubt = _why_not_again(view, task)
        reason = doubt or _MAY_HAVE_RUN
        status = TaskStatus(state=TaskState.ORPHANED, reason=reason, finished_at=now)
        spec = task.spec
        service = view.get(Service, task.service_key or "")
        if doubt and service and service.metadata.uid == task.metadata.owner_uid:
            spec = replace(
                spec,
                desired=Desired.SHUTDOWN,
                gave_up=True,
                retries=service.rollout.retries,
                retired_at=now,
                retired_because=reason,
            )
        decision.update(task, spec=spec, status=status)
    return decision


def _why_not_again(view: View, task: Task) -> str | None:
    """Why a new task in its place could do harm."""
    # A staged task has run only if the one ahead of it has ended, which `heal` then finds out.
    if not task.wanted or (task.spec.surge and not task.staged):
        return None
    if template_spec(view, task).restart.when != "always":
        return "it had no node in the restored backup, and may have completed since"
    return None
