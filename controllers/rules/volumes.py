"""A slot's volumes, the tasks that hold them, and when one may be deleted."""

from ...bus.view import Grouping, View
from ...schemas import Task
from ...schemas.task import Slot
from ...schemas.volume import Volume
from ..runtime.decision import Decision
from .indexes import TasksBySlot
from .rollouts import NotAllowed


class VolumesBySlot(Grouping[tuple[str, Slot], Volume]):
    """By service key and slot. All of a slot's volumes are on one node."""

    kinds = (Volume,)

    def group_of(self, volume: Volume) -> tuple[str, Slot]:
        return volume.service_key, volume.slot


def tasks_given(view: View, volume: Volume) -> list[Task]:
    """Those that were placed with the volume and are still on record, finished ones included."""
    return [
        task
        for task in view.index(TasksBySlot)[volume.service_key, volume.slot].values()
        if task.placement
        and (hold := task.placement.volumes.get(volume.spec.name))
        and hold.uid == volume.metadata.uid
    ]


def remove_volume(view: View, volume: Volume, decision: Decision) -> None:
    """A lost task holds on only while it is wanted: it would carry on if its node came back."""
    for task in tasks_given(view, volume):
        if not task.finished and (task.wanted or not task.status.lost):
            raise NotAllowed(
                f"the volume {volume.metadata.name} is in use by the task {task.metadata.name}; "
                + _how_to_end(task)
            )
    for task in view.index(TasksBySlot)[volume.service_key, volume.slot].values():
        if task.placement is None:
            decision.guard(task, "placement")  # The scheduler may be giving it the volume just now.
    decision.delete(volume)


def _how_to_end(task: Task) -> str:
    if task.status.lost:
        return f"its node is down, and `covey delete node {task.node}` gives the task up"
    if not task.wanted:
        return "it is stopping, so try again in a moment"
    return f"drain {task.node}, or scale down or delete the service first"
