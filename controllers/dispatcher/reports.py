"""Stores what an agent reports: the status of its node and of its tasks."""

from dataclasses import replace
from datetime import datetime

from covey.bus.cache.view import View
from covey.controllers.dispatcher.clones import MAY_RUN_ELSEWHERE, earlier_leases
from covey.controllers.dispatcher.image_pins import pin_images
from covey.controllers.dispatcher.node_down import as_lost
from covey.controllers.dispatcher.session import Session
from covey.controllers.domain.indexes import UnfinishedByNode, grouping
from covey.controllers.domain.rollouts.min_healthy import is_confirmed, proven_at
from covey.controllers.domain.template_specs import min_healthy_of
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Node, NodeState, Task, TaskState
from covey.schemas.objects.network import PUBLIC_KEY, NodeNetwork
from covey.schemas.objects.node import NodeStatus
from covey.schemas.objects.task import TaskStatus
from covey.schemas.protocol import Report

_HELD = "it is fenced, and waits until every lease that another copy may hold has run out"

_NodesByMeshKey = grouping(Node, lambda n: n.status.network and n.status.network.public_key)


def record_node_up(view: View, session: Session, moment: Moment) -> Decision:
    """Bring a connected node's status, and its tasks', in line with its session."""
    decision, now = Decision(), moment.now
    node = view.get(Node, session.node)
    leases = earlier_leases(view, node, session, now) if node else {}
    status = _node_status(node, session, _checked_network(view, session), leases, now)
    if node:
        decision.update(node, status=status)
    else:
        metadata = moment.new_metadata(session.node, labels=session.info.labels)
        decision.create(Node(metadata=metadata, status=status))
    if leases:
        decision.wake(min(leases.values()))
    tasks = view.index(UnfinishedByNode)[session.node].values()
    pin_images(view, tasks, session.reports, decision, moment)
    for task in tasks:
        report = _report_on(task, session)
        if report and report.state.finished and report.uid in leases:
            if not task.status.lost or task.status.lost_at is None:
                decision.update(task, status=as_lost(task.status, now, MAY_RUN_ELSEWHERE))
        elif report:
            if (reported := after_report(task.status, report, now)) is not task.status:
                decision.update(task, status=reported)
        elif task.status.state is TaskState.ASSIGNED and (task.status.lost or task.status.reason):
            # Its agent has said nothing, so the reason was the dispatcher's, and no longer holds.
            decision.update(task, status=replace(task.status, lost=False, reason=""))
        if decision.full:
            break
    return decision


def _checked_network(view: View, session: Session) -> NodeNetwork | None:
    """WireGuard knows a peer by its key, so a second node with that key would cut the first off."""
    network = session.network
    if not (network and (key := network.public_key)):
        return network
    holders = view.index(_NodesByMeshKey)[key].values()
    other = next((n.metadata.name for n in holders if n.metadata.name != session.node), None)
    if not other and PUBLIC_KEY.fullmatch(key):
        return network
    fault = (
        f"its WireGuard key is {f'that of {other}' if other else 'not valid'}: delete "
        "network/wireguard.key in its agent's directory, and restart the agent"
    )
    return replace(network, public_key=None, faults=(*network.faults, fault))


def _node_status(
    node: Node | None,
    session: Session,
    network: NodeNetwork | None,
    leases: dict[str, datetime],
    now: datetime,
) -> NodeStatus:
    info = session.info
    was_ready = node is not None and node.status.state is NodeState.READY
    return NodeStatus(
        state=NodeState.READY,
        since=node.status.since if node and was_ready else now,
        address=info.address,
        capacity=info.capacity,
        arch=info.arch,
        os=info.os,
        drivers=info.drivers,
        allows=info.allows,
        driver_problems=info.driver_problems,
        enforces_limits=info.enforces_limits,
        enforces_read_only=info.enforces_read_only,
        best_effort=info.best_effort,
        features=info.features,
        conditions=tuple(filter(None, (*session.conditions, session.clone_condition))),
        network=network,
        public_key=session.public_key,
        tenure=session.tenure,
        earlier_leases=leases,
    )


def _report_on(task: Task, session: Session) -> Report | None:
    """The agent's report, except where only the dispatcher knows why a task is waiting."""
    uid, problems = task.metadata.uid, session.delivery.problems
    report = session.reports.get(uid)
    if not task.wanted or (report and report.state.step >= TaskState.RUNNING.step):
        return report
    if hold := session.assignments.gated.get(uid):
        state = TaskState.ORPHANED if hold.for_good else TaskState.ASSIGNED
        return Report(uid=uid, state=state, reason=hold.reason)
    reason = problems.get(task.version_key) if problems else None
    # A waiting task does not count as prepared, so that no task is stopped to make way for it.
    if reason := reason or (_HELD if uid in session.assignments.held else None):
        waiting = report or Report(uid=uid, state=TaskState.ASSIGNED)
        return replace(waiting, reason=reason, prepared=False)
    if task.staged and not session.info.prepares and session.has_reported_all:
        return Report(uid=uid, state=task.status.state, prepared=True)
    return report


def confirm_readiness(
    view: View, node: str, heard: datetime, decision: Decision, now: datetime
) -> bool:
    """Record which tasks have been ready for `minHealthy` according to a later heartbeat.

    Returns whether one waits only for a heartbeat newer than `heard`.
    """
    waiting = False
    for task in view.index(UnfinishedByNode)[node].values():
        if not (task.spec.paced or task.spec.surge):
            continue
        min_healthy = min_healthy_of(view, task)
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
    version, images = report.version or status.version, report.images or status.images
    said = (state, ready, False, report.reason, version)
    same = said == (status.state, status.ready, status.lost, status.reason, status.version)
    network = report.network or status.network
    details = (report.prepared, report.rejected, images, network)
    if same and details == (status.prepared, status.rejected, status.images, status.network):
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
        prepared=report.prepared,
        reason=report.reason,
        cause=report.cause,
        exit_code=report.exit_code,
        unstarted=report.unstarted,
        pid=report.pid or status.pid,
        version=version,
        version_at=now if edited else status.version_at,
        rejected=report.rejected,
        images=images,
        network=network,
        started_at=status.started_at or (now if ran else None),
        ready_at=ready_at,
        confirmed_at=status.confirmed_at,
        lost_at=status.lost_at,
        unready_at=unready_at,
        finished_at=now if state.finished else None,
    )
