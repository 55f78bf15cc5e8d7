"""Placing tasks that have named volumes: a slot's first task makes them, and the rest follow."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain

from covey.bus.cache.view import Change, View
from covey.controllers.domain.volumes.slots import (
    make_volumes,
    may_have_data,
    tasks_given,
    volumes_of,
)
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.scheduler.filters import (
    Filter,
    Upgraded,
    and_list,
    capacity_filters,
    closed_because,
    eligibility_filters,
    nodes_phrase,
)
from covey.controllers.scheduler.pending_reason import PendingReason, waits_for_predecessor
from covey.controllers.scheduler.shared_volumes import SharedVolumes
from covey.controllers.scheduler.state import SchedulingState
from covey.controllers.scheduler.usage import Predecessors
from covey.schemas import Availability, Node, NodeState, Task
from covey.schemas.errors import some_of
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.task import Cause, Placement, VolumeHold
from covey.schemas.objects.volume import Volume
from covey.schemas.objects.volume_inventory import ROLL_CALL, RollCall


def is_own_volume(change: Change) -> bool:
    """Whether it is a volume that placing a task made, and so is no news to other slots."""
    return isinstance(change.new, Volume) and not change.new.spec.recovered


def _earlier_task(view: View, task: Task, volumes: list[Volume]) -> Task | None:
    """One that still has the slot's volumes, or has yet to exit on their node."""
    own = (volume for volume in volumes if not volume.spec.shared)
    given = (each for volume in own for each in tasks_given(view, volume) if not each.finished)
    leaving = view.index(Predecessors)[task.owner_key, task.slot].values()
    return next(chain(given, (t for t in leaving if t.node == volumes[0].spec.node)), None)


def roll_call_reason(
    view: View, task: Task, names: Collection[str], shared: SharedVolumes, moment: Moment
) -> PendingReason | None:
    """Why the task must wait, if the store may have lost track of its volumes."""
    stored = view.get(RollCall, ROLL_CALL)
    if moment.era_began and (stored is None or stored.spec.era_began != moment.era_began):
        return PendingReason(
            None, "It waits for the dispatcher to check which volumes the nodes hold."
        )
    if stored is None:
        return None
    call, volumes = stored.spec, volumes_of(view, task)
    since = "The store was restored or failed over, so it waits for"
    if task.spec.node:
        waits = task.spec.node in call.awaited
    elif (names and not volumes) or not shared.complete:
        waits = call.listening or bool(call.awaited)
    else:
        # The slot may have moved since. But with data, it does not wait for a node that is down.
        home = (volumes or shared.existing)[0].spec.node
        incomplete = not {volume.spec.name for volume in volumes}.issuperset(names)
        waits = bool(call.listening and call.awaited) or (incomplete and home in call.awaited)
    if not waits:
        return None
    if call.listening:
        return PendingReason(Cause.VOLUME, f"{since} the nodes to report their volumes.")
    awaited = [task.spec.node] if task.spec.node else call.awaited
    return PendingReason(
        Cause.VOLUME,
        f"{since} the nodes to report their volumes; {nodes_phrase(awaited, 'has', 'have')} not, "
        f"and may hold its data. If {awaited[0]} is gone for good, run "
        f"`covey delete node {awaited[0]}`.",
    )


def pinned_reasons(
    view: View, state: SchedulingState, task: Task, volumes: list[Volume], shared: SharedVolumes
) -> Iterator[PendingReason]:
    """Why the volumes' node cannot take the task. No reason quotes figures that could go stale."""
    node = state.nodes.get(volumes[0].spec.node)
    if reason := scattered_reason(volumes, "Its volumes"):
        yield reason
    elif node and node.open and (earlier := _earlier_task(view, task, volumes)):
        yield waits_for_predecessor(earlier)
    elif node and node.open and shared.wait_for_deleted:
        yield shared.wait_for_deleted
    else:
        whose = "Its volume is" if len(volumes) == 1 else "Its volumes are"
        yield from reasons_on_node(state, volumes, whose)


def scattered_reason(volumes: list[Volume], whose: str) -> PendingReason | None:
    """The reason for a task that needs all these volumes, if they are not on one node."""
    by_node = {volume.spec.node: volume.metadata.name for volume in reversed(volumes)}
    if len(by_node) == 1:
        return None
    where = some_of(sorted(f"{name} on {node}" for node, name in by_node.items()))
    return PendingReason(
        Cause.VOLUME,
        f"{whose} are on different nodes: {where}. Do not use them together, or keep those of one "
        "node, release the others with `covey delete volume`, and copy their data over.",
    )


def reasons_on_node(
    state: SchedulingState, volumes: list[Volume], whose: str
) -> Iterator[PendingReason]:
    """What keeps the template off the volumes' node. Each reason begins with `whose`."""
    name = volumes[0].spec.node
    node = state.nodes.get(name)

    def because(problem: str, advice: str) -> PendingReason:
        return PendingReason(Cause.VOLUME, f"{whose} on {name}, which {problem}. {advice}")

    if node is None or node.status.state is NodeState.DOWN:
        problem, until = (
            ("is down", "is back") if node else ("is no longer in the cluster", "joins")
        )
        yield because(problem, f"It starts when that node {until}. {_last_resort(volumes)}")
    elif not node.open:
        yield because(f"is {closed_because(node)}", _how_to_open(node))
    else:
        for check in (*eligibility_filters(state), *capacity_filters(state)):
            if check.refuses(name):
                yield because(
                    f"cannot take it: it needs {check.need()}", _remedy(check, state, node)
                )


def _how_to_open(node: Node) -> str:
    if node.spec.availability is Availability.ACTIVE:  # So its disk is full.
        return "It starts once you have freed some."
    return f"It starts after `covey node uncordon {node.metadata.name}`."


def _remedy(check: Filter, state: SchedulingState, node: Node) -> str:
    name = node.metadata.name
    match check.cause:
        case Cause.PORT if clash := state.ports.clash(name):
            taken = f"Another task has port {clash} in use there."
            return f"{taken} Choose another port, or move that task off {name}."
        case Cause.CONSTRAINT:
            return f"Change its constraints, or the labels of {name}."
        case Cause.DRIVER if isinstance(check, Upgraded):
            return check.advice()
        case Cause.DRIVER | Cause.PERMISSION:
            return state.requests.capabilities.advice_for([node])
        case Cause.MAX_PER_NODE:
            return "Raise placement.maxPerNode."
        case _:
            return f"Ask for less, or move other tasks off {name}."


def _last_resort(volumes: list[Volume]) -> str:
    namespace = volumes[0].metadata.namespace
    flag = "" if namespace == DEFAULT_NAMESPACE else f" -n {namespace}"
    commands = and_list([f"`covey delete volume {each.metadata.name}{flag}`" for each in volumes])
    return f"If it is gone for good, {commands} lets the slot start elsewhere with no data."


def with_volumes(
    view: View,
    task: Task,
    placement: Placement,
    names: Collection[str],
    decision: Decision,
    moment: Moment,
) -> Placement:
    """The placement with the slot's volumes. Unless the task is staged, it makes new ones."""
    existing = {volume.spec.name: volume for volume in volumes_of(view, task)}
    holds: dict[str, VolumeHold] = {}
    for name in sorted(names):
        if volume := existing.get(name):
            holds[name] = VolumeHold(uid=volume.metadata.uid, used=may_have_data(view, volume))
        else:
            holds[name] = VolumeHold(uid=moment.new_uid())
    placement = replace(placement, volumes=placement.volumes | holds)
    if not task.staged:
        make_volumes(view, task, placement, decision, moment.now)
    return placement
