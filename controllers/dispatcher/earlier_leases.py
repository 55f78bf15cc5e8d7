"""The leases that a node's earlier agent may still hold.

A new agent may be on a copy of the machine, while the original is cut off and runs on. So its word
that a fenced task has ended, or has not begun, counts only once that task's lease has run out.
"""

from datetime import datetime

from covey.bus.cache.view import View
from covey.controllers.dispatcher.session import Session
from covey.controllers.domain.disconnect import fence_time, is_fenced
from covey.controllers.domain.indexes import TasksByNode
from covey.controllers.domain.services.state import spec_of
from covey.schemas import Node, TaskState
from covey.schemas.objects.node import ConditionType
from covey.schemas.objects.task import Cause
from covey.schemas.protocol import Report

MAY_RUN_ELSEWHERE = "its node was restarted or copied, and its lease has yet to run out"


def earlier_leases(view: View, node: Node, session: Session, now: datetime) -> dict[str, datetime]:
    """What `NodeStatus.earlier_leases` is to be."""
    tasks, leases = view.index(TasksByNode)[session.node], dict(node.status.earlier_leases)
    if session.tenure != node.status.tenure:
        same_machine = _same_machine(node, session)
        for uid, task in tasks.items():
            if task.finished or task.staged or not is_fenced(spec := spec_of(view, task)):
                continue
            if not same_machine or _as_a_copy_would_say(session.reports.get(uid)):
                until = now - session.silence_before + fence_time(spec)
                leases[uid] = max(until, leases.get(uid, until))
    return {
        uid: until
        for uid, until in leases.items()
        if until > now and uid in tasks and not _runs_here(session.reports.get(uid))
    }


def _same_machine(node: Node, session: Session) -> bool:
    """As far as can be told: a copy of a running machine is in the same place."""
    before, after = node.status.tenure, session.tenure
    cloned = any(each.type is ConditionType.CLONED for each in node.status.conditions)
    moved = before is not None and after is not None and before.place != after.place
    return not (moved or cloned or session.was_refused)


def _as_a_copy_would_say(report: Report | None) -> bool:
    """A copy that nobody has heard from had no renewals, or lacks the task."""
    return report is not None and (
        report.state is TaskState.ORPHANED or report.cause is Cause.FENCED
    )


def _runs_here(report: Report | None) -> bool:
    return report is not None and report.state is TaskState.RUNNING and report.pid is not None
