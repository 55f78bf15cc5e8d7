"""Why no node can take a task."""

from collections.abc import Set
from typing import NamedTuple

from covey.controllers.scheduler.filters import Filter, listing, room_filters
from covey.controllers.scheduler.state import SchedulingState
from covey.controllers.scheduler.static_filters import eligibility_filters
from covey.schemas import Task
from covey.schemas.objects.task import Cause


class PendingReason(NamedTuple):
    cause: Cause | None
    reason: str


class Diagnosis(NamedTuple):
    detailed: PendingReason
    """With the fleet's present numbers."""
    lasting: list[PendingReason]
    """One for each filter that refuses some node, nearest miss first. They have no such numbers."""


def diagnose(draft: SchedulingState, eligible: Set[str]) -> Diagnosis:
    """Explain a template that fits nowhere. The nearest miss passed the most filters."""
    names = draft.nodes.keys() & {draft.pinned_to} if draft.pinned_to else draft.nodes.keys()
    misses = [
        *_sift(sorted(names - eligible), eligibility_filters(draft)),
        *_sift(sorted(eligible), list(room_filters(draft))),
    ][::-1]
    if not misses:
        absent = f"Its node, {draft.pinned_to}, is not in the cluster."
        verdict = PendingReason(
            Cause.NO_NODE, absent if draft.pinned_to else "The cluster has no nodes."
        )
        return Diagnosis(verdict, [verdict])

    (nearest, refused), *others = misses
    reason = f"It needs {nearest.need()}; {nearest.shortfall(refused)}."
    if others:
        reason += f" Of the rest, {listing([test.summary(nodes) for test, nodes in others])}."
    if advice := nearest.advice():
        reason += f" {advice}"
    lasting = [
        PendingReason(
            test.cause, f"It needs {test.need()}, and waits behind lower slots that fit nowhere."
        )
        for test, _ in misses
    ]
    return Diagnosis(PendingReason(nearest.cause, reason), lasting)


def _sift(nodes: list[str], filters: list[Filter]) -> list[tuple[Filter, list[str]]]:
    """The nodes, grouped by the first filter that refuses them."""
    misses: list[tuple[Filter, list[str]]] = []
    for test in filters:
        if refused := test.refused(nodes):
            misses.append((test, refused))
            if len(refused) == len(nodes):
                break
            nodes = sorted(set(nodes).difference(refused))
    return misses


def behind(predecessor: Task) -> PendingReason:
    """For a task that fits only where its slot's earlier tasks have yet to exit."""
    return PendingReason(
        Cause.PREDECESSOR,
        f"It waits for its slot's earlier task, {predecessor.metadata.name}, to exit on "
        f"{predecessor.node}; no other node can take it.",
    )
