"""Declares a silent node down, marks its tasks lost, and in the end orphans them.

If no node is heard, the control plane may be the one that is cut off. A task is then lost with no
`lost_at`, from which the time to replace it would count.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import TasksByNode
from covey.controllers.domain.template_specs import (
    fence_time,
    is_fenced,
    replaceable_at,
    template_spec,
)
from covey.controllers.runtime.decision import Decision
from covey.schemas import Node, NodeState, Task, TaskState
from covey.schemas.objects.task import TaskStatus
from covey.schemas.units import format_duration

_SHORTEST_WAIT = timedelta(milliseconds=100)


@dataclass(frozen=True, slots=True)
class NodeTimeout:
    """What is known of a node's silence."""

    last_heard: datetime
    silent_for: timedelta
    """The time for which certainly no leader, this one or an earlier, has renewed its leases."""
    limit: timedelta
    """The silence after which a node is down."""
    orphan_after: timedelta
    fleet_reachable: bool = True
    """Other nodes have been heard for a whole timeout."""
    era_began: datetime | None = None
    """The store has forgotten nothing that was written since."""


class _Signal:
    """Something that should be heard often, and since when it has been without a long gap."""

    def __init__(self, clock: Callable[[], float], longest_gap: float) -> None:
        self._clock, self._longest_gap = clock, longest_gap
        self._since, self._latest = float("inf"), float("-inf")

    @property
    def healthy(self) -> bool:
        return self._clock() - self._latest < self._longest_gap

    def heard(self, at: float) -> None:
        if at - self._latest > self._longest_gap:
            self._since = at
        self._latest = max(self._latest, at)


class BusCheck(_Signal):
    """The dispatcher's echoes to itself, which keep it from blaming a node for its own outage.

    They share the heartbeats' connection, so what was sent before an echo has had time to arrive.
    """

    def __init__(self, clock: Callable[[], float], timeout: float) -> None:
        super().__init__(clock, max(1.0, timeout / 3))

    def silence(self, last_heard: float) -> float:
        """How long a node has certainly been silent. A break in the echoes restarts the count."""
        return self._latest - max(last_heard, self._since)

    def reconnected(self) -> None:
        self._since = self._clock()


class FleetHeartbeats(_Signal):
    """Whether any heartbeats arrive. If none do, a node's silence does not show that it failed."""

    def __init__(self, clock: Callable[[], float], timeout: float) -> None:
        # Longer than between two heartbeats, and over before the first silent node times out.
        super().__init__(clock, timeout / 2)
        self._timeout = timeout

    def steady(self) -> bool:
        """Whether heartbeats have been getting through for a whole timeout."""
        return self.healthy and self._clock() - self._since >= self._timeout


def record_node_down(view: View, name: str, timeout: NodeTimeout, now: datetime) -> Decision:
    """Store what follows for a node with no session that is down, timed out, or was deleted."""
    decision = Decision()
    node = view.get(Node, name)
    presumed_up = node is not None and not timeout.fleet_reachable and _has_live_peers(view, node)
    if node:
        status = replace(node.status, presumed_up=presumed_up)
        if status.state is not NodeState.DOWN:
            status = replace(status, state=NodeState.DOWN, since=now, last_heard=timeout.last_heard)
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
        at, reason = _orphaning(view, task, node, timeout, now)
        if at is None:
            continue
        if at <= now:
            ended = replace(status, lost=False, presumed_ready=False, finished_at=now)
            decision.update(task, status=replace(ended, state=TaskState.ORPHANED, reason=reason))
        else:
            decision.wake(max(at, now + _SHORTEST_WAIT))
    return decision


def _has_live_peers(view: View, node: Node) -> bool:
    """Whether it is one of several nodes that were not already known to be down."""
    others = (each for each in view.all(Node).values() if each is not node)
    return node.status.presumed_up or (node.live and any(each.live for each in others))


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
    view: View, task: Task, node: Node | None, timeout: NodeTimeout, now: datetime
) -> tuple[datetime | None, str]:
    """When to stop waiting for news of a lost task, and why."""
    spec = template_spec(view, task)
    # However old the loss, a new leader first gives the node a chance to speak.
    earliest = now + timeout.limit - timeout.silent_for if node else now
    if is_fenced(spec) and not _never_released(task, timeout):
        at = now + fence_time(spec) - timeout.silent_for
        return max(at, earliest), "its lease ran out while its node was silent"
    if node is None:
        return now, "its node was deleted"
    if (lost_at := task.status.lost_at) is None:
        return None, ""
    if is_fenced(spec):
        return earliest, "its node went down before it had started"
    at = max(lost_at + timeout.orphan_after, replaceable_at(task, spec) or now)
    return max(at, earliest), f"its node was down for {format_duration(at - lost_at)}"


def _never_released(task: Task, timeout: NodeTimeout) -> bool:
    """A task is told to run only after the write that clears `replaces`, and so holds no lease."""
    placed, era_began = task.placement, timeout.era_began
    return bool(task.spec.replaces and placed and era_began and placed.at > era_began)
