"""A namespace's shared volumes: where each lies, who holds it, and how a task is given one."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from covey.bus.cache.view import Index, View
from covey.controllers.domain.indexes import grouping
from covey.controllers.domain.services.eligible_nodes import Requirements
from covey.schemas import Node, Task
from covey.schemas.objects.task import Sharing
from covey.schemas.objects.volume import Volume

_OnNode = grouping(
    Volume, lambda v: (v.metadata.namespace, v.spec.name, v.spec.node) if v.spec.shared else None
)
_PerNode = grouping(
    Volume, lambda v: (v.metadata.namespace, v.spec.name) if v.spec.shared is Sharing.NODE else None
)
_Homes = grouping(
    Volume, lambda v: (v.metadata.namespace, v.spec.name) if v.spec.shared is Sharing.HOME else None
)


def shared_volume(view: View, namespace: str | None, name: str, node: str | None) -> Volume | None:
    """The one on that node, as a global task needs it. Without a node, the one at its home."""
    found = (
        view.index(_OnNode)[namespace, name, node] if node else view.index(_Homes)[namespace, name]
    )
    return next(iter(found.values()), None)


def shared_volumes(
    view: View, namespace: str | None, names: Collection[str], node: str | None = None
) -> list[Volume]:
    """Those of the names that exist, as `shared_volume` finds them."""
    return [
        found for name in sorted(names) if (found := shared_volume(view, namespace, name, node))
    ]


def home_candidates(
    view: View, namespace: str | None, names: Collection[str], needs: Collection[Requirements] = ()
) -> list[Volume]:
    """The volumes of global tasks that could become the homes, on nodes that meet the `needs`.

    Their nodes need not be open. Those of deleted nodes count if no other node has one.
    """
    nodes = view.all(Node)
    found = [volume for name in names for volume in view.index(_PerNode)[namespace, name].values()]
    if present := [volume for volume in found if volume.spec.node in nodes]:
        found = [v for v in present if all(need.met_by(nodes[v.spec.node]) for need in needs)]
    return sorted(found, key=lambda volume: (volume.spec.node, volume.spec.name))


def as_home(volume: Volume) -> Volume:
    """A global task's volume becomes the home, and so keeps its name, directory and users."""
    return replace(volume, spec=replace(volume.spec, shared=Sharing.HOME))


def shared_holds(task: Task | None) -> Iterator[tuple[str, str]]:
    """The name and uid of each shared volume that the task was placed with."""
    holds = task.placement.volumes.items() if task and task.placement else ()
    return ((name, hold.uid) for name, hold in holds if hold.shared)


def shared_volumes_gone(view: View, task: Task) -> bool:
    """Whether one that it was placed with has been deleted since."""
    for name, uid in shared_holds(task):
        volume = shared_volume(view, task.metadata.namespace, name, task.node)
        if volume is None or volume.metadata.uid != uid:
            return True
    return False


class TasksBySharedVolume(Index):
    """By the volume's uid and then their own, the tasks that were placed with a shared volume."""

    kinds = (Task,)

    def __init__(self) -> None:
        self._tasks: dict[str, dict[str, Task]] = {}

    def __getitem__(self, uid: str) -> Collection[Task]:
        return self._tasks.get(uid, {}).values()

    def update(self, old: Task | None, new: Task | None) -> None:
        if old and old.placement and old.placement.volumes:
            for _, uid in shared_holds(old):
                del self._tasks[uid][old.metadata.uid]
                if not self._tasks[uid]:
                    del self._tasks[uid]
        if new and new.placement and new.placement.volumes:
            for _, uid in shared_holds(new):
                self._tasks.setdefault(uid, {})[new.metadata.uid] = new
