"""What follows a node's silence: it is down, its tasks are lost, and in the end orphaned.

If no node is heard, the control plane may be the one that is cut off. A task is then lost with no
`lost_at`, from which the time to replace it would count.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from covey.bus.cache.view import View
from covey.controllers.domain.disconnect import fence_time, is_fenced, replaceable_at
from covey.controllers.domain.indexes import TasksByNode
from covey.controllers.domain.run_specs import run_spec
from covey.controllers.runtime.decision import Decision
from covey.schemas import Node, NodeState, Task, TaskState
from covey.schemas.objects.task import TaskStatus
from covey.schemas.units import format_duration

_LOOK_AGAIN = timedelta(milliseconds=100)


@dataclass(frozen=True, slots=True)
class NodeTimeout:
    last_heard: datetime
    certain: timedelta
    """How long it has certainly lasted, with no lease renewed by this or any earlier leader."""
    timeout: timedelta
    orphan_after: timedelta
    witnessed: bool = True
    """Other nodes have been heard for a whole timeout."""
    era_began: datetime | None = None
    """The store has forgotten nothing that was written since."""


class Company:
    """Whether any node at all is being heard. Only then does one node's silence say much of it."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        # Longer than between two heartbeats, and over before the first silent node times out.
        self._longest_gap = timeout / 2
        self._since = self._latest = float("-inf")

    def heard(self, now: float) -> None:
        if now - self._latest > self._longest_gap:
            self._since = now
        self._latest = now

    def steady(self, now: float) -> bool:
        """Whether heartbeats have been getting through for a whole timeout."""
        return now - self._latest <= self._longest_gap and now - self._since >= self._timeout


def record_silence(view: View, name: str, silence: NodeTimeout, now: datetime) -> Decision:
    """For a node with no session that is down, has timed out, or was deleted."""
    decision = Decision()
    node = view.get(Node, name)
    presumed_up = node is not None and not silence.witnessed and _in_company(view, node)
    if node:
        status = replace(node.status, presumed_up=presumed_up)
        if status.state is not NodeState.DOWN:
            status = replace(status, state=NodeState.DOWN, since=now, last_heard=silence.last_heard)
        decision.update(node, status=status)
    for task in view.index(TasksByNode)[name].values():
        if task.finished or decision.full:
            continue
        status = task.status
        if not status.lost or (status.lost_at is None and not presumed_up):
            lost = as_lost(status, now, "its node is down")
            if presumed_up:
                lost = replace(lost, lost_at=None, presumed_ready=status.ready)
            decision.update(task, status=lost)
            continue
        at, reason = _orphaning(view, task, node, silence, now)
        if at is None:
            continue
        if at <= now:
            ended = replace(status, lost=False, presumed_ready=False, finished_at=now)
            decision.update(task, status=replace(ended, state=TaskState.ORPHANED, reason=reason))
        else:
            decision.wake(max(at, now + _LOOK_AGAIN))
    return decision


def _in_company(view: View, node: Node) -> bool:
    """Whether it is one of several nodes that were not already known to be down."""

    def counts(each: Node) -> bool:
        return each.status.state is NodeState.READY or each.status.presumed_up

    others = (each for each in view.all(Node).values() if each is not node)
    return node.status.presumed_up or (counts(node) and any(map(counts, others)))


def as_lost(status: TaskStatus, now: datetime, reason: str) -> TaskStatus:
    unready_at = now if status.ready else status.unready_at
    return replace(
        status,
        lost=True,
        lost_at=now,
        ready=False,
        presumed_ready=False,
        unready_at=unready_at,
        reason=reason,
    )


def _orphaning(
    view: View, task: Task, node: Node | None, silence: NodeTimeout, now: datetime
) -> tuple[datetime | None, str]:
    """When to stop waiting for news of a lost task, and why."""
    spec = run_spec(view, task)
    # However old the loss, a new leader first gives the node a chance to speak.
    earliest = now + silence.timeout - silence.certain if node else now
    if is_fenced(spec) and not _never_released(task, silence):
        at = now + fence_time(spec) - silence.certain
        return max(at, earliest), "its lease ran out while its node was silent"
    if node is None:
        return now, "its node was deleted"
    if (lost_at := task.status.lost_at) is None:
        return None, ""
    if is_fenced(spec):
        return earliest, "its node went down before it had started"
    at = max(lost_at + silence.orphan_after, replaceable_at(task, spec) or now)
    return max(at, earliest), f"its node was down for {format_duration(at - lost_at)}"


def _never_released(task: Task, silence: NodeTimeout) -> bool:
    """A task is told to run only after the write that clears `replaces`, and so holds no lease."""
    placed, era_began = task.placement, silence.era_began
    return bool(task.spec.replaces and placed and era_began and placed.at > era_began)
