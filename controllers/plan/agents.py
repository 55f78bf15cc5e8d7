"""The nodes of a dry run: they obey at once, and the new version always works."""

from dataclasses import replace
from datetime import UTC, datetime

from covey.bus.cache.view import View
from covey.controllers.dispatcher.reports import after_report
from covey.controllers.runtime.decision import Decision
from covey.schemas import Desired, Node, NodeState, Service, Task, TaskState
from covey.schemas.protocol import Report

_FOR_EVER = datetime.max.replace(tzinfo=UTC)


def obey(view: View, task: Task, now: datetime) -> Decision:
    decision = Decision()
    node = view.get(Node, task.node or "")
    if task.finished or task.status.lost or node is None or node.status.state is NodeState.DOWN:
        return decision
    uid, version = task.metadata.uid, task.spec.version
    target = view.all(Service)[task.service_key].rollout.version
    if task.staged:
        report = Report(uid=uid, state=TaskState.STARTING, prepared=True)
    elif task.spec.desired is not Desired.RUNNING:
        report = Report(uid=uid, state=TaskState.STOPPED)
    elif task.status.state is not TaskState.RUNNING or version == target:
        report = Report(uid=uid, state=TaskState.RUNNING, ready=True, version=version)
    else:
        return decision  # An outdated task that runs stays as healthy or as broken as it is.
    status = after_report(task.status, report, now)
    decision.update(
        task, status=replace(status, confirmed_at=_FOR_EVER) if report.ready else status
    )
    return decision
