"""Chooses the nodes on which new shared volumes may be made.

A home is for good, so it must suit every service and job that will be held there, and not just the
one whose task happens to come first.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from operator import add, le

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import TasksBySlot
from covey.controllers.domain.services.eligible_nodes import Requirements
from covey.controllers.domain.volumes.changes import VolumesByService
from covey.controllers.domain.volumes.shared import home_candidates, shared_volume, shared_volumes
from covey.controllers.scheduler.filters import (
    Filter,
    and_list,
    capacity_filters,
    describe_cores,
    eligibility_filters,
)
from covey.controllers.scheduler.pending_reason import PendingReason
from covey.controllers.scheduler.state import SchedulingState
from covey.controllers.scheduler.usage import Amounts, ReplicaCounts, millicores, reservation_of
from covey.controllers.scheduler.volume_users import VolumeUser, VolumeUsers
from covey.controllers.scheduler.volumes import reasons_on_node, scattered_reason
from covey.schemas.errors import some_of
from covey.schemas.objects.task import Cause
from covey.schemas.objects.volume import Volume
from covey.schemas.units import describe_size

_Need = Sequence[int]
"""In the order of `Amounts`. It is negative where a change frees more than it takes."""


def possible_homes(
    view: View, state: SchedulingState, namespace: str | None, eligible: Set[str]
) -> Set[str] | PendingReason:
    """Of the `eligible` nodes, the best for a task none of whose volumes exists yet."""
    users = view.index(VolumeUsers)[namespace]
    names, group = _connected(view, namespace, state.requests.shared_volumes, users)
    if anchors := _existing_volumes(view, namespace, group):
        return _beside(state, anchors, group)
    nodes = set(eligible)
    for check in capacity_filters(state):
        nodes.difference_update(check.refused(list(nodes)))
    requests = (state.requests, *(user.requests for user in group))
    required = [Requirements(each.rules.constraints, each.capabilities) for each in requests]
    # Global tasks may have written there, so an empty home on another node is no way out.
    written = home_candidates(view, namespace, names, required)
    copies = Counter(volume.spec.node for volume in written)
    if written and not (nodes := nodes.intersection(copies)):
        return next(reasons_on_node(state, written[:1], "Its volume is"), nodes)
    if not nodes:
        return eligible  # The task itself fits nowhere, and gets the usual reason for that.
    for user in group:
        for check in _lasting_filters(view, user, namespace):
            if not (left := nodes.difference(check.refused(list(nodes)))):
                return _unsuited(group, written, f"{user.name} also needs {check.need()}")
            nodes = left
    needs = {node: _total(_lacks(view, user, node) for user in group) for node in nodes}
    if not (nodes := {node for node in nodes if _has_room(state, node, needs[node])}):
        total = _total([user.replicas * n for n in user.requests.amounts] for user in group)
        return _unsuited(group, written, f"together they need {_describe(total)}")
    most = max(copies[node] for node in nodes)
    nodes = {node for node in nodes if copies[node] == most}
    for better in _preferences(view, state, namespace, names, group, needs):
        nodes = nodes.intersection(better) or nodes
    return nodes


def _preferences(
    view: View,
    state: SchedulingState,
    namespace: str | None,
    names: Set[str],
    group: Iterable[VolumeUser],
    needs: Mapping[str, _Need],
) -> Iterator[Iterable[str]]:
    """Sets of nodes that make a better home than the rest, the weightiest first."""
    jobs = [user.requests.amounts for user in group if not user.replicas]
    largest_job = [max(column) for column in zip(Amounts(), *jobs, strict=True)]
    needs = {node: _total([need, largest_job]) for node, need in needs.items()}
    yield (node for node in needs if _has_room(state, node, needs[node]))
    promised = _promised(view)
    yield (node for node in needs if _has_room(state, node, _total([needs[node], *promised[node]])))
    for user in view.index(VolumeUsers)[namespace]:
        if user.is_global and user.requests.shared_volumes & names:
            yield state.node_index.eligible(user.requests, None)


def _connected(
    view: View, namespace: str | None, start: Set[str], users: Iterable[VolumeUser]
) -> tuple[set[str], list[VolumeUser]]:
    """The volumes without a home that must lie with these, and their users.

    A global user has its own on each node, so it ties none together.
    """
    by_name: defaultdict[str, list[VolumeUser]] = defaultdict(list)
    for user in users:
        for name in () if user.is_global else user.requests.shared_volumes:
            by_name[name].append(user)
    names, unvisited, group = set(start), list(start), dict[str, VolumeUser]()
    while unvisited:
        for user in by_name[unvisited.pop()]:
            group[user.name] = user
            for name in user.requests.shared_volumes - names:
                if shared_volume(view, namespace, name, None) is None:
                    names.add(name)
                    unvisited.append(name)
    return names, [group[name] for name in sorted(group)]


def _existing_volumes(
    view: View, namespace: str | None, group: Iterable[VolumeUser]
) -> list[Volume]:
    """The volumes, shared or their slots' own, that already hold the users to a node."""
    found: dict[str, Volume] = {}
    for user in group:
        own = view.index(VolumesByService)[user.owner.metadata.key].values()
        slots = range(1, user.replicas + 1 if user.requests.volumes else 0)
        in_use = (each for each in own if (each.spec.slot or 0) in slots)
        for volume in (*in_use, *shared_volumes(view, namespace, user.requests.shared_volumes)):
            found[volume.metadata.name] = volume
    return [found[name] for name in sorted(found)]


def _beside(
    state: SchedulingState, anchors: list[Volume], group: Sequence[VolumeUser]
) -> Set[str] | PendingReason:
    if reason := scattered_reason(anchors, f"It must run with {_names(group)}, whose volumes"):
        return reason
    whose = f"It must run with {_names(group)}, and so with the volume {anchors[0].metadata.name}"
    return next(reasons_on_node(state, anchors, whose), {anchors[0].spec.node})


def _lasting_filters(view: View, user: VolumeUser, namespace: str | None) -> Iterator[Filter]:
    """What a node must offer to one task of the user, besides its share of the resources."""
    owner = user.owner.metadata.key
    state = SchedulingState(view, owner, user.requests, None)
    yield from eligibility_filters(state)
    # A service's present tasks hold its ports, and will hand them on.
    if owner not in view.index(ReplicaCounts).unfinished:
        yield from capacity_filters(state)


def _lacks(view: View, user: VolumeUser, node: str) -> _Need:
    """What a service's replicas need on the node, beyond what its tasks there hold already."""
    owner, need = user.owner.metadata.key, [user.replicas * n for n in user.requests.amounts]
    if node not in view.index(ReplicaCounts).unfinished.get(owner, ()):
        return need
    slots = (view.index(TasksBySlot)[owner, slot + 1] for slot in range(user.replicas))
    for held in (reservation_of(task) for tasks in slots for task in tasks.values()):
        if held and held.node == node:
            need = _total([need, (-millicores(held.cpu), -held.memory, -held.disk)])
    return need


def _promised(view: View) -> defaultdict[str, list[_Need]]:
    """By node, what the services that are held there have yet to take, as when they wait."""
    index, placed = view.index(VolumeUsers), view.index(ReplicaCounts).wanted
    promised: defaultdict[str, list[_Need]] = defaultdict(list)
    for namespace in index.namespaces:
        for user in index[namespace]:
            missing = user.replicas - sum(placed.get(user.owner.metadata.key, {}).values())
            if missing > 0 and any(user.requests.amounts):
                for home in shared_volumes(view, namespace, user.requests.shared_volumes)[:1]:
                    promised[home.spec.node].append([missing * n for n in user.requests.amounts])
    return promised


def _total(needs: Iterable[_Need]) -> _Need:
    total: _Need = Amounts()
    for need in needs:
        total = list(map(add, total, need))
    return total


def _has_room(state: SchedulingState, node: str, need: _Need) -> bool:
    free = state.free_on(node)
    return all(map(le, need, (free.cpu, free.memory, free.disk)))


def _describe(need: _Need) -> str:
    units = ((describe_cores, "CPU"), (describe_size, "memory"), (describe_size, "disk"))
    parts = zip(need, units, strict=True)
    return and_list(
        [f"{describe(amount)} of {noun}" for amount, (describe, noun) in parts if amount]
    )


def _names(group: Iterable[VolumeUser]) -> str:
    return some_of([user.name for user in group])


def _unsuited(group: Sequence[VolumeUser], written: Sequence[Volume], need: str) -> PendingReason:
    with_data = f" that has a copy of {written[0].spec.name}" if written else ""
    return PendingReason(
        Cause.VOLUME,
        f"Shared volumes hold the tasks of {_names(group)} on one node, and no node{with_data} "
        f"suits them all: {need}. "
        "Change what they need, add a node that suits them all, or give them separate volumes.",
    )
