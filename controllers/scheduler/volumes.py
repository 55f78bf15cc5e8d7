"""Placing tasks that have named volumes: a slot's first task makes them, and the rest follow."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from ...bus.view import View
from ...schemas import Metadata, Task, TaskState
from ...schemas.metadata import DEFAULT_NAMESPACE
from ...schemas.task import Cause, Placement, VolumeHold
from ...schemas.volume import Volume, VolumeSpec, volume_name
from ..rules.volumes import VolumesBySlot, tasks_given
from ..runtime.decision import Decision, Moment
from .diagnosis import Verdict, behind
from .draft import Draft
from .eligibility import closure, eligibility_filters
from .filters import room_filters
from .wording import listing


def volumes_of(view: View, task: Task) -> list[Volume]:
    """Those that its version does not use count too, or a slot's could end up on two nodes."""
    volumes = view.index(VolumesBySlot)[task.service_key, task.slot].values()
    return sorted(volumes, key=lambda volume: volume.spec.name)


def holder_of(view: View, volumes: list[Volume]) -> Task | None:
    given = (task for volume in volumes for task in tasks_given(view, volume))
    return next((task for task in given if not task.finished), None)


def obstacles(draft: Draft, volumes: list[Volume], earlier: Task | None) -> Iterator[Verdict]:
    """Why the volumes' node cannot take the task. None has numbers that could go stale."""
    name = volumes[0].spec.node
    node = draft.nodes.get(name)
    if node is None:
        yield _pinned(volumes, "is no longer in the cluster", "It starts if that node joins again")
    elif not node.open:
        state = closure(node)
        until = (
            "when that node is back" if state == "down" else f"after `covey node uncordon {name}`"
        )
        yield _pinned(volumes, f"is {state}", f"It starts {until}")
    elif earlier:
        yield behind(earlier)
    else:
        for test in (*eligibility_filters(draft), *room_filters(draft)):
            if test.refuses(name):
                problem = f"cannot take it: it needs {test.need()}"
                yield _pinned(volumes, problem, "It starts once that node can")


def _pinned(volumes: list[Volume], problem: str, outlook: str) -> Verdict:
    namespace = volumes[0].metadata.namespace
    flag = "" if namespace == DEFAULT_NAMESPACE else f" -n {namespace}"
    commands = listing([f"`covey delete volume {each.metadata.name}{flag}`" for each in volumes])
    subject = "Its volume is" if len(volumes) == 1 else "Its volumes are"
    return Verdict(
        Cause.VOLUME,
        f"{subject} on {volumes[0].spec.node}, which {problem}. {outlook}; "
        f"to start elsewhere with no data, run {commands}.",
    )


def with_volumes(
    view: View,
    task: Task,
    placement: Placement,
    names: Collection[str],
    decision: Decision,
    moment: Moment,
) -> Placement:
    """The placement with the slot's volumes, of which the decision creates the missing ones."""
    existing = {volume.spec.name: volume for volume in volumes_of(view, task)}
    holds: dict[str, VolumeHold] = {}
    for name in sorted(names):
        if volume := existing.get(name):
            decision.guard(volume, "metadata")
            holds[name] = VolumeHold(uid=volume.metadata.uid, used=_may_have_data(view, volume))
        else:
            volume = decision.create(_new_volume(task, name, placement.node, moment))
            holds[name] = VolumeHold(uid=volume.metadata.uid)
    return replace(placement, volumes=holds)


def _new_volume(task: Task, name: str, node: str, moment: Moment) -> Volume:
    spec = VolumeSpec(service=task.spec.service, slot=task.spec.slot, name=name, node=node)
    metadata = Metadata(
        name=volume_name(spec),
        namespace=task.metadata.namespace,
        uid=moment.new_uid(),
        created_at=moment.now,
    )
    return Volume(metadata=metadata, spec=spec)


def _may_have_data(view: View, volume: Volume) -> bool:
    """True unless the record shows that no task ever started on it."""
    given = tasks_given(view, volume)
    return not given or any(
        task.status.started_at
        or task.status.state is TaskState.ORPHANED
        or (task.placement and task.placement.volumes[volume.spec.name].used)
        for task in given
    )
