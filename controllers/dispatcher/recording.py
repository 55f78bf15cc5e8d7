"""Bringing a node's stored status, and its tasks', in line with what has been heard from it."""

from dataclasses import replace
from datetime import datetime

from ...bus.view import View
from ...schemas import Metadata, Node, NodeState, Task, TaskState
from ...schemas.node import NodeStatus
from ...schemas.protocol import Report
from ...schemas.task import TaskStatus
from ..rules.indexes import TasksByNode
from ..rules.readiness import is_confirmed, proven_at
from ..rules.standing import spec_of
from ..runtime.decision import Decision, Moment
from .session import Session


def record_presence(view: View, session: Session, moment: Moment) -> Decision:
    """For a node that is being heard from."""
    decision, now, info = Decision(), moment.now, session.info
    node = view.get(Node, session.node)
    was_ready = node is not None and node.status.state is NodeState.READY
    status = NodeStatus(
        state=NodeState.READY,
        since=node.status.since if node and was_ready else now,
        address=info.address,
        capacity=info.capacity,
        arch=info.arch,
        os=info.os,
        drivers=info.drivers,
        allows=info.allows,
        enforces_limits=info.enforces_limits,
        public_key=session.public_key,
    )
    if node:
        decision.update(node, status=status)
    else:
        uid = moment.new_uid()
        metadata = Metadata(name=session.node, uid=uid, labels=info.labels, created_at=now)
        decision.create(Node(metadata=metadata, status=status))
    for task in view.index(TasksByNode)[session.node].values():
        if task.finished:
            continue
        if report := _report_on(task, session):
            if (reported := after_report(task.status, report, now)) is not task.status:
                decision.update(task, status=reported)
        elif task.status.lost and task.status.state is TaskState.ASSIGNED:
            decision.update(task, status=replace(task.status, lost=False, reason=""))
        if decision.full:
            break
    return decision


def _report_on(task: Task, session: Session) -> Report | None:
    """The agent's word, except that only the dispatcher knows why a value does not come."""
    report, withheld = session.reports.get(task.metadata.uid), session.delivery.withheld
    if withheld and task.wanted and (reason := withheld.get(task.version_key)):
        waiting = report or Report(uid=task.metadata.uid, state=TaskState.ASSIGNED)
        if waiting.state.step < TaskState.RUNNING.step:
            return replace(waiting, reason=reason)
    return report


def confirm_readiness(
    view: View, node: str, heard: datetime, decision: Decision, now: datetime
) -> bool:
    """Record which tasks have been ready for `minHealthy` by the node's own, later, word.

    Returns whether one waits only for a heartbeat newer than `heard`.
    """
    waiting = False
    for task in view.index(TasksByNode)[node].values():
        if not (task.spec.paced or task.spec.surge):
            continue
        min_healthy = spec_of(view, task).update.min_healthy
        proven = proven_at(task, min_healthy)
        if proven and not is_confirmed(task, min_healthy) and decision.due(proven, now):
            if heard < proven:
                waiting = True
            elif not decision.full:
                decision.update(task, status=replace(task.status, confirmed_at=now))
    return waiting


def after_report(status: TaskStatus, report: Report, now: datetime) -> TaskStatus:
    """States only move forward. Times are the control plane's, whatever the node's clock says."""
    state = report.state
    if status.state.finished or state.step < status.state.step:
        return status
    ready = report.ready and state is TaskState.RUNNING
    said = (state, ready, False, report.reason, report.version or status.version)
    if said == (status.state, status.ready, status.lost, status.reason, status.version):
        return status
    if ready == status.ready:
        ready_at, unready_at = status.ready_at, status.unready_at
    else:
        ready_at, unready_at = (now, None) if ready else (status.ready_at, now)
    edited = status.version and report.version and report.version != status.version
    ran = state is TaskState.RUNNING or report.exit_code is not None
    return TaskStatus(
        state=state,
        ready=ready,
        reason=report.reason,
        cause=report.cause,
        exit_code=report.exit_code,
        stderr=report.stderr,
        pid=report.pid or status.pid,
        version=report.version or status.version,
        version_at=now if edited else status.version_at,
        started_at=status.started_at or (now if ran else None),
        ready_at=ready_at,
        confirmed_at=status.confirmed_at,
        lost_at=status.lost_at,
        unready_at=unready_at,
        finished_at=now if state.finished else None,
    )
