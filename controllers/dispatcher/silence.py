"""What follows a node's silence: it is down, its tasks are lost, and in the end orphaned."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from ...bus.view import View
from ...schemas import Node, NodeState, Task, TaskState
from ...schemas.task import TaskStatus
from ...schemas.units import format_duration
from ..rules.indexes import TasksByNode
from ..rules.partitions import fence_time, is_fenced, replaceable_at
from ..rules.standing import spec_of
from ..runtime.decision import Decision

_LOOK_AGAIN = timedelta(milliseconds=100)


@dataclass(frozen=True, slots=True)
class Silence:
    last_heard: datetime
    certain: timedelta
    """How long it has certainly lasted, with no lease renewed by this or any earlier leader."""
    timeout: timedelta
    orphan_after: timedelta


def record_silence(view: View, name: str, silence: Silence, now: datetime) -> Decision:
    """For a node with no session that is down, has timed out, or was deleted."""
    decision = Decision()
    node = view.get(Node, name)
    if node and node.status.state is not NodeState.DOWN:
        down = replace(node.status, state=NodeState.DOWN, since=now, last_heard=silence.last_heard)
        decision.update(node, status=down)
    for task in view.index(TasksByNode)[name].values():
        if task.finished or decision.full:
            continue
        if not task.status.lost:
            decision.update(task, status=_lost(task.status, now))
            continue
        at, reason = _orphaning(view, task, node, silence, now)
        if at <= now:
            orphaned = replace(
                task.status, state=TaskState.ORPHANED, lost=False, reason=reason, finished_at=now
            )
            decision.update(task, status=orphaned)
        else:
            decision.wake(max(at, now + _LOOK_AGAIN))
    return decision


def _lost(status: TaskStatus, now: datetime) -> TaskStatus:
    unready_at = now if status.ready else status.unready_at
    return replace(
        status,
        lost=True,
        lost_at=now,
        ready=False,
        unready_at=unready_at,
        reason="its node is down",
    )


def _orphaning(
    view: View, task: Task, node: Node | None, silence: Silence, now: datetime
) -> tuple[datetime, str]:
    """When to stop waiting for news of a lost task, and why."""
    spec = spec_of(view, task)
    # However old the loss, a new leader first gives the node a chance to speak.
    earliest = now + silence.timeout - silence.certain if node else now
    if is_fenced(spec):
        at = now + fence_time(spec) - silence.certain
        return max(at, earliest), "its lease ran out while its node was silent"
    if node is None:
        return now, "its node was deleted"
    lost_at = task.status.lost_at or now
    at = max(lost_at + silence.orphan_after, replaceable_at(task, spec) or now)
    return max(at, earliest), f"its node was down for {format_duration(at - lost_at)}"
