"""Why no node can take a task."""

from collections.abc import Iterable, Set
from dataclasses import replace
from typing import NamedTuple, Self

from covey.controllers.runtime.decision import Decision
from covey.controllers.scheduler.filters import (
    Filter,
    and_list,
    capacity_filters,
    eligibility_filters,
)
from covey.controllers.scheduler.state import SchedulingState
from covey.schemas import Task
from covey.schemas.objects.task import Cause


class PendingReason(NamedTuple):
    """The fields of a pending task's status. Only people read `reason`."""

    cause: Cause | None
    reason: str
    closest_node: str | None = None

    @classmethod
    def of(cls, task: Task) -> Self:
        return cls(task.status.cause, task.status.reason, task.status.closest_node)

    def record(self, task: Task, decision: Decision) -> None:
        decision.update(task, status=replace(task.status, **self._asdict()))


class Diagnosis(NamedTuple):
    detailed: PendingReason
    """Quotes the nodes' present figures."""
    generic: list[PendingReason]
    """One for each filter that refuses some node, nearest miss first. They quote no figures."""


def diagnose(state: SchedulingState, eligible: Set[str]) -> Diagnosis:
    """Explain a template that fits nowhere. The nearest miss passed the most filters."""
    names = state.nodes.keys() & {state.pinned_to} if state.pinned_to else state.nodes.keys()
    misses = [
        *_group_by_filter(sorted(names - eligible), eligibility_filters(state)),
        *_group_by_filter(sorted(eligible), capacity_filters(state)),
    ][::-1]
    if not misses:
        absent = f"Its node, {state.pinned_to}, is not in the cluster."
        reason = absent if state.pinned_to else "The cluster has no nodes."
        empty = PendingReason(Cause.NO_NODE, reason)
        return Diagnosis(empty, [empty])

    (nearest, refused), *others = misses
    closest = nearest.closest(refused)
    reason = f"It needs {nearest.need()}; {nearest.shortfall([closest] if closest else refused)}."
    if others:
        reason += f" Of the rest, {and_list([check.summary(nodes) for check, nodes in others])}."
    if advice := nearest.advice():
        reason += f" {advice}"
    generic = [
        PendingReason(
            check.cause, f"It needs {check.need()}, and waits behind lower slots that fit nowhere."
        )
        for check, _ in misses
    ]
    return Diagnosis(PendingReason(nearest.cause, reason, closest), generic)


def _group_by_filter(nodes: list[str], filters: Iterable[Filter]) -> list[tuple[Filter, list[str]]]:
    """The nodes, grouped by the first filter that refuses them."""
    misses: list[tuple[Filter, list[str]]] = []
    for check in filters:
        if refused := check.refused(nodes):
            misses.append((check, refused))
            if len(refused) == len(nodes):
                break
            nodes = sorted(set(nodes).difference(refused))
    return misses


def waits_for_predecessor(predecessor: Task) -> PendingReason:
    """The reason for a task that fits only where an earlier task of its slot has yet to exit."""
    return PendingReason(
        Cause.PREDECESSOR,
        f"It waits for its slot's earlier task, {predecessor.metadata.name}, to exit on "
        f"{predecessor.node}; no other node can take it.",
    )
