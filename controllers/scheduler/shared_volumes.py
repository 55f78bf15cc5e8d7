"""Placing tasks that have shared volumes: the first gives each a home, and all others follow."""

from collections.abc import Iterator
from functools import cached_property

from covey.bus.cache.view import View
from covey.controllers.domain.volumes.shared import (
    TasksBySharedVolume,
    as_home,
    home_candidates,
    shared_volume,
    shared_volumes,
)
from covey.controllers.domain.volumes.slots import may_have_data, new_volume
from covey.controllers.orchestration.orphans import is_orphan
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.scheduler.pending_reason import PendingReason
from covey.schemas import Node, Run, Task
from covey.schemas.objects.metadata import Owner, object_key
from covey.schemas.objects.task import Cause, Sharing, VolumeHold
from covey.schemas.objects.volume import Volume, VolumeSpec


class SharedVolumes:
    """Those that the tasks of one queue use. It is out of date once it has `changed` any."""

    def __init__(
        self, view: View, namespace: str | None, names: frozenset[str], pinned_to: str | None
    ) -> None:
        self._view, self._namespace, self._names = view, namespace, names
        self._sharing = Sharing.NODE if pinned_to else Sharing.HOME
        self.existing = shared_volumes(view, namespace, names, pinned_to)
        self.complete = len(self.existing) == len(names)
        self.changed = False
        self._holds: dict[str, VolumeHold] = {}

    @cached_property
    def wait_for_deleted(self) -> PendingReason | None:
        """A renamed service is a new one on the old one's data, so the two must never overlap."""
        for volume in (*self.existing, *self._may_become_homes()):
            holders = self._view.index(TasksBySharedVolume)[volume.metadata.uid]
            left = [
                (task, owner)
                for task in holders
                if not task.finished and (owner := deleted_owner(self._view, task))
            ]
            if left:
                return _waits_for(*min(left, key=lambda pair: pair[0].metadata.name), volume)
        return None

    def _may_become_homes(self) -> Iterator[Volume]:
        """The volumes of global tasks, for the names that have no home yet."""
        if self._sharing is Sharing.NODE or self.complete:
            return
        homeless = self._names.difference(volume.spec.name for volume in self.existing)
        for volume in home_candidates(self._view, self._namespace, homeless):
            if (node := self._view.get(Node, volume.spec.node)) and node.open:
                yield volume

    def take(self, node: str, decision: Decision, moment: Moment) -> dict[str, VolumeHold]:
        """The holds for a task on that node. Missing volumes are made even for a staged task,
        since another user may be placed before it is released."""
        if not self._holds:
            self._holds = {n: self._take(n, node, decision, moment) for n in sorted(self._names)}
        return self._holds

    def _take(self, name: str, node: str, decision: Decision, moment: Moment) -> VolumeHold:
        volume = shared_volume(self._view, self._namespace, name, node)
        if volume is None:
            spec = VolumeSpec(name=name, node=node, shared=self._sharing)
            volume = decision.create(
                new_volume(spec, self._namespace, moment.new_uid(), moment.now)
            )
            self.changed = True
            return VolumeHold(uid=volume.metadata.uid, shared=self._sharing)
        decision.guard(volume, "metadata")
        if self._sharing is Sharing.HOME and volume.spec.shared is Sharing.NODE:
            volume = decision.update(volume, spec=as_home(volume).spec)
            self.changed = True
        used = may_have_data(self._view, volume)
        return VolumeHold(uid=volume.metadata.uid, used=used, shared=volume.spec.shared)


def deleted_owner(view: View, task: Task) -> Owner | None:
    """The service or job that the task acts for, if that has been deleted.

    It does not go by `desired`, which the orchestrator may have yet to change.
    """
    if task.service_key:
        return task.metadata.owner if is_orphan(view, task) else None
    run = view.get(Run, object_key(task.metadata.namespace, task.spec.service))
    return run.metadata.owner if run and is_orphan(view, run) else None


def _waits_for(task: Task, owner: Owner, volume: Volume) -> PendingReason:
    return PendingReason(
        Cause.PREDECESSOR,
        f"It waits for {task.metadata.name}, a task of the deleted {owner.kind.lower()} "
        f"{owner.name}, to exit on {task.node}, since both use the volume {volume.spec.name}.",
    )
