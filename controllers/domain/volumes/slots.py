"""A slot's volumes, the tasks that hold a volume, and when one is made or may be deleted."""

from collections.abc import Iterator
from datetime import datetime

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import TasksBySlot, grouping
from covey.controllers.domain.volumes.shared import TasksBySharedVolume, shared_volumes_gone
from covey.controllers.runtime.decision import Decision
from covey.schemas import Metadata, ServiceVersion, Task, TaskState
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.task import Placement, VolumeHold
from covey.schemas.objects.volume import (
    RemovedVolume,
    RemovedVolumeSpec,
    Volume,
    VolumeSpec,
    volume_name,
)

VolumesBySlot = grouping(Volume, lambda v: None if v.spec.shared else (v.service_key, v.slot))
"""All of a slot's volumes are on one node."""


def volumes_of(view: View, task: Task) -> list[Volume]:
    """All of its slot's volumes, used or not, so that a slot's never end up on two nodes."""
    volumes = view.index(VolumesBySlot)[task.owner_key, task.slot].values()
    return sorted(volumes, key=lambda volume: volume.spec.name)


def tasks_given(view: View, volume: Volume) -> list[Task]:
    """The stored tasks that were placed with the volume, finished ones included."""
    if volume.spec.shared:
        return list(view.index(TasksBySharedVolume)[volume.metadata.uid])
    return [
        task
        for task in view.index(TasksBySlot)[volume.service_key, volume.slot].values()
        if task.placement
        and (hold := task.placement.volumes.get(volume.spec.name))
        and hold.uid == volume.metadata.uid
    ]


def may_have_data(view: View, volume: Volume) -> bool:
    """True unless the record shows that no task ever started on it."""
    given = tasks_given(view, volume)
    return not given or any(
        task.status.started_at
        or (task.status.state is TaskState.ORPHANED and not task.spec.replaces)
        or (task.placement and task.placement.volumes[volume.spec.name].used)
        for task in given
    )


def own_holds(placement: Placement | None) -> dict[str, VolumeHold]:
    """The slot's own volumes among those of a placement."""
    holds = placement.volumes.items() if placement else ()
    return {name: hold for name, hold in holds if not hold.shared}


def new_volume(spec: VolumeSpec, namespace: str | None, uid: str, now: datetime) -> Volume:
    metadata = Metadata(name=volume_name(spec), namespace=namespace, uid=uid, created_at=now)
    return Volume(metadata=metadata, spec=spec)


def make_volumes(
    view: View, task: Task, placement: Placement | None, decision: Decision, now: datetime
) -> None:
    """Create those of the placement's volumes that the slot lacks, as the task is let run.

    For a staged task that is when it is released, so one that never starts pins nothing.
    """
    if not (placement and (holds := own_holds(placement))):
        return
    existing = {volume.spec.name: volume for volume in volumes_of(view, task)}
    service, slot = task.spec.service, task.spec.slot
    for name, hold in holds.items():
        if volume := existing.get(name):
            decision.guard(volume, "metadata")
        else:
            spec = VolumeSpec(service=service, slot=slot, name=name, node=placement.node)
            decision.create(new_volume(spec, task.metadata.namespace, hold.uid, now))


def volumes_gone(view: View, task: Task) -> bool:
    """Whether the task was placed with volumes that are no longer its own, and so must give way."""
    if not (task.placement and task.placement.volumes):
        return False
    if shared_volumes_gone(view, task):
        return True
    if not (holds := own_holds(task.placement)):
        return False
    volumes = volumes_of(view, task)
    uids = {volume.spec.name: volume.metadata.uid for volume in volumes}
    return any(volume.spec.node != task.node for volume in volumes) or any(
        uids[name] != hold.uid if name in uids else hold.used or not task.staged
        for name, hold in holds.items()
    )


def mark_removed(view: View, uid: str, node: str, decision: Decision) -> None:
    """Have the node note that the volume is not to come back."""
    if view.get(RemovedVolume, uid) is None:
        metadata = Metadata(name=uid, uid=uid)
        decision.create(RemovedVolume(metadata=metadata, spec=RemovedVolumeSpec(node=node)))


def remove_volume(view: View, volume: Volume, decision: Decision) -> None:
    """Refused while a task uses it. A staged task does not, nor a lost one with a replacement."""
    for task in tasks_given(view, volume):
        in_slot = view.index(TasksBySlot)[task.owner_key, task.slot].values()
        being_replaced = {each.spec.replaces for each in in_slot if each.staged}
        given_up = task.status.lost and (not task.wanted or task.metadata.uid in being_replaced)
        if not (task.finished or given_up or task.spec.replaces):
            raise NotAllowed(
                f"the volume {volume.metadata.name} is in use by the task {task.metadata.name}; "
                + _how_to_end(task)
            )
        if not task.finished:
            decision.guard(task, "spec", "status")
    for task in _may_be_given(view, volume):
        decision.guard(task, "placement")  # The scheduler may be giving it the volume just now.
    decision.delete(volume)
    mark_removed(view, volume.metadata.uid, volume.spec.node, decision)


def _may_be_given(view: View, volume: Volume) -> Iterator[Task]:
    if not volume.spec.shared:
        in_slot = view.index(TasksBySlot)[volume.service_key, volume.slot].values()
        yield from (task for task in in_slot if task.placement is None)
        return
    for task in view.all(Task).values():
        if task.placement is None and task.metadata.namespace == volume.metadata.namespace:
            version = view.get(ServiceVersion, task.version_key)
            if version and volume.spec.name in version.spec.task.shared_volume_names:
                yield task


def _how_to_end(task: Task) -> str:
    if task.status.lost:
        return f"its node is down, and `covey delete node {task.node}` gives the task up"
    if not task.wanted:
        return "it is stopping, so try again in a moment"
    if task.service_key is None:
        return f"wait for the run {task.spec.service} to end, or cancel it"
    return f"drain {task.node}, or scale down or delete the service first"
