"""What an apply does with the volumes of a service or job, by the view from before it."""

from collections.abc import Set
from itertools import product

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import grouping
from covey.controllers.domain.jobs.templates import spec_for_tasks
from covey.controllers.domain.services.eligible_nodes import EligibleNodes, Requirements
from covey.controllers.domain.volumes.shared import home_candidates, shared_volume, shared_volumes
from covey.schemas import Job, Mode, Service, TaskTemplate
from covey.schemas.manifest.volume_changes import VolumeChanges, volume_changes
from covey.schemas.objects.task import Sharing
from covey.schemas.objects.volume import Volume, VolumeSpec, volume_name
from covey.schemas.objects.volume_inventory import ROLL_CALL, RollCall

VolumesByService = grouping(Volume, lambda volume: volume.service_key)

_Place = tuple[str, str | None]
"""A shared volume's name, and the node of a global task's. None stands for its home."""


def volumes_changed(view: View, before: Service | None, after: Service) -> VolumeChanges | None:
    nodes = _nodes_of(view, before), _nodes_of(view, after)
    own = volume_changes(
        after.metadata.name,
        before.spec if before else None,
        after.spec,
        view.index(VolumesByService)[after.metadata.key].values(),
        nodes,
    )
    used = _places(before.spec.task, before.spec.mode, nodes[0]) if before else []
    wanted = _places(after.spec.task, after.spec.mode, nodes[1])
    return _with_shared(view, after, own, used, wanted)


def job_volumes_changed(view: View, before: Job | None, after: Job) -> VolumeChanges | None:
    """Those that a job has through `from` are its service's to report."""

    def places(job: Job) -> list[_Place]:
        if not job.spec.task.shared_volume_names:
            return []
        needs = Requirements.of(spec_for_tasks(job.spec), job.metadata.namespace)
        return _places(job.spec.task, job.spec.mode, view.index(EligibleNodes)[needs])

    return _with_shared(view, after, None, places(before) if before else [], places(after))


def _places(task: TaskTemplate, mode: Mode, nodes: Set[str]) -> list[_Place]:
    names = sorted(task.shared_volume_names)
    return list(product(names, sorted(nodes) if names and mode is Mode.GLOBAL else [None]))


def _with_shared(
    view: View,
    owner: Service | Job,
    own: VolumeChanges | None,
    used: list[_Place],
    wanted: list[_Place],
) -> VolumeChanges | None:
    namespace, own = owner.metadata.namespace, own or VolumeChanges(reused={}, kept={})
    new, reused, kept = list(own.new), dict(own.reused), dict(own.kept)
    for name, node in sorted(set(wanted).difference(used)):
        found = shared_volume(view, namespace, name, node)
        if found := found or (None if node else _future_home(view, owner, name)):
            reused[found.metadata.name] = found.spec.node
        else:
            sharing = Sharing.NODE if node else Sharing.HOME
            new.append(volume_name(VolumeSpec(name=name, node=node or "", shared=sharing)))
    dropped = set(used).difference(wanted)
    needed = _used_by_others(view, owner) if dropped else set[str]()
    for name, node in sorted(dropped):
        if name not in needed and (found := shared_volume(view, namespace, name, node)):
            kept[found.metadata.name] = found.spec.node
    if not (new or reused or kept):
        return None
    call = view.get(RollCall, ROLL_CALL)
    awaiting = bool(new and call and (call.spec.listening or call.spec.awaited))
    return VolumeChanges(new=tuple(new), reused=reused, kept=kept, awaiting_nodes=awaiting)


def _future_home(view: View, owner: Service | Job, name: str) -> Volume | None:
    """A global task's volume that would become the home, going by this user alone."""
    namespace = owner.metadata.namespace
    spec = owner.spec if isinstance(owner, Service) else spec_for_tasks(owner.spec)
    own = view.index(VolumesByService)[owner.metadata.key].values()
    held = (
        *(volume for volume in own if volume.spec.name in spec.task.volume_names),
        *shared_volumes(view, namespace, spec.task.shared_volume_names),
    )
    held_on = {volume.spec.node for volume in held}
    found = home_candidates(view, namespace, [name], [Requirements.of(spec, namespace)])
    return next((each for each in found if not held_on or each.spec.node in held_on), None)


def _used_by_others(view: View, owner: Service | Job) -> set[str]:
    namespace, key = owner.metadata.namespace, owner.metadata.key
    return {
        name
        for other in (*view.all(Service).values(), *view.all(Job).values())
        if other.metadata.namespace == namespace and other.metadata.key != key
        for name in other.spec.task.shared_volume_names
    }


def _nodes_of(view: View, service: Service | None) -> Set[str]:
    if service is None or service.spec.mode is not Mode.GLOBAL:
        return frozenset()
    return view.index(EligibleNodes)[Requirements.of(service.spec, service.metadata.namespace)]
