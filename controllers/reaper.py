"""The reaper: deletes what nothing needs any more, and keeps the store's log short.

Collection never changes what runs or what status says.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from covey.bus.cache.interest import Interest
from covey.bus.cache.view import Change, View
from covey.bus.store.client import Store
from covey.controllers.domain.indexes import (
    DeploymentsByService,
    TasksBySlot,
    TasksByVersion,
    VersionsByOwner,
)
from covey.controllers.domain.regions.plans import deployment_key
from covey.controllers.domain.rollouts.min_healthy import EndedTasksByVersion, early_failure
from covey.controllers.domain.secrets import is_needed
from covey.controllers.domain.services.slot_index import is_crash_looping
from covey.controllers.domain.services.versions import current_deployment
from covey.controllers.domain.services.watches import only_status_changed
from covey.controllers.runtime.controller import Controller, Term
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Deployment, Desired, Service, ServiceVersion, Task
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.gc import Sweep
from covey.schemas.objects.kinds import Stored
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.secrets import Config, ContentRevision, Secret
from covey.schemas.objects.service import ImagePins
from covey.schemas.objects.task import Slot

VERSION_HISTORY = 10
"""How many versions and deployments of a service are kept to look at and return to."""

_TRIM_SECONDS = 5
_LOG_KEPT = timedelta(seconds=15)
"""The log holds between once and twice this much. A cache that is further behind relists."""


class Key(NamedTuple):
    service: str
    slot: Slot | None = None
    """None for the service's versions and deployments."""
    revision: str | None = None
    """In place of a service, a revision of a secret or config."""
    pins: str | None = None
    """In place of a service, a version's image pins."""


_SWEEPS = Key("")


class Reaper(Controller[Key]):
    name = "reaper"
    watches = (
        Service,
        ServiceVersion,
        ImagePins,
        Deployment,
        Task,
        Sweep,
        Federation,
        Secret,
        Config,
        ContentRevision,
    )

    def __init__(self, store: Store, task_history: int) -> None:
        self._store = store
        self._task_history = task_history

    def interest(self, task: Task) -> Interest:
        return Interest.EVERYTHING if task.spec.restarts else Interest.END

    def keys(self, view: View) -> Iterator[Key]:
        yield from (Key(*slot) for slot in view.index(TasksBySlot).groups)
        owning = view.index(VersionsByOwner).groups.keys()
        yield from map(Key, owning | view.index(DeploymentsByService).groups.keys())
        yield from (Key("", revision=name) for name in view.all(ContentRevision))
        yield from (Key("", pins=key) for key in view.all(ImagePins))
        yield _SWEEPS

    def affected(self, view: View, change: Change) -> Iterable[Key]:
        keys = self._concerned(view, change)
        return (*keys, _SWEEPS) if view.all(Sweep) else keys

    def _concerned(self, view: View, change: Change) -> Iterable[Key]:
        match change.obj:
            case Task() as task if task.finished:
                return Key(task.service_key, task.slot), Key(task.service_key)
            case ImagePins() as pins:
                return (Key("", pins=pins.metadata.key),)
            case Task() as task if _changed_version(change):
                return Key(task.service_key, task.slot), Key(task.service_key)
            case Task() as task if task.spec.restarts or change.old is None:
                # What is kept of the slot's history depends on its newest task.
                alone = len(view.index(TasksBySlot)[task.service_key, task.slot]) == 1
                return () if alone else (Key(task.service_key, task.slot),)
            case Service() as service if not only_status_changed(change):
                key = service.metadata.key
                return Key(key), *(Key(key, task.slot) for task in _failed_tasks(view, key))
            case Deployment() as deployment if deployment.status.state.finished:
                evidence = view.index(EndedTasksByVersion)[deployment.version_key].values()
                service_key = deployment.service_key
                evidence = (*evidence, *_failed_tasks(view, service_key))
                return Key(service_key), *(Key(service_key, task.slot) for task in evidence)
            case Federation() as federation:
                return (Key(federation.metadata.key),)
            case Secret() | Config() if isinstance(change.old, Secret | Config):
                return (Key("", revision=change.old.spec.revision),)
            case ServiceVersion() as version if change.new is None:
                revisions = (Key("", revision=name) for name in version.contents.values())
                return Key("", pins=version.metadata.key), *revisions
            case Sweep() if change.new:
                return self.keys(view)
            case _:
                return ()

    def reconcile(self, view: View, key: Key, moment: Moment) -> Decision:
        decision = Decision()
        garbage: Iterable[Stored] = ()
        if key.revision is not None:
            revision = view.get(ContentRevision, key.revision)
            if revision and not is_needed(view, revision):
                decision.delete(revision)
                decision.private[revision.value_id] = None
        elif key.pins is not None:
            pins = view.get(ImagePins, key.pins)
            garbage = [pins] if pins and not view.get(ServiceVersion, key.pins) else ()
        elif key.slot is not None:
            garbage = self._old_tasks(view, key.service, key.slot)
        elif key != _SWEEPS:
            garbage = (*_old_versions(view, key.service), *_old_deployments(view, key.service))
        elif sweeps := view.all(Sweep).values():
            slots = view.index(TasksBySlot).groups
            garbage = () if any(self._old_tasks(view, *slot) for slot in slots) else sweeps
        for obj in garbage:
            if not decision.full:
                decision.delete(obj)
        return decision

    async def lead(self, term: Term[Key], started: Callable[[], None]) -> None:
        started()
        while True:
            await self.trim_log(term.now())
            await asyncio.sleep(_TRIM_SECONDS)

    async def trim_log(self, now: datetime) -> None:
        """Up to its bookmark, which then moves to the head. So short terms add up to a trim."""
        marked = await self._store.bookmark_note(self.name)
        if marked and now - datetime.fromisoformat(marked) < _LOG_KEPT:
            return
        head = (await self._store.read_log(None)).head
        if marked:
            await self._store.trim_log(head)
        await self._store.bookmark(self.name, head, now.isoformat())

    def _old_tasks(self, view: View, service_key: str, slot: Slot) -> list[Task]:
        tasks = view.index(TasksBySlot)[service_key, slot].values()
        over = [task for task in tasks if task.finished and not task.wanted]
        if not over:
            return []
        history = [task for task in over if task.spec.desired is Desired.SHUTDOWN]
        history.sort(key=lambda task: task.spec.epoch, reverse=True)
        newest = max(tasks, key=lambda task: task.spec.epoch)
        keep = 0 if view.all(Sweep) else self._task_history
        failing = newest.spec.restarts and (is_crash_looping(newest) or not newest.serving)
        if newest.finished or failing:
            keep = max(keep, 1)  # `covey why` quotes its output.
        evidence = _evidence(view, service_key) if history[keep:] else None
        return [
            *(task for task in over if task.spec.desired is Desired.REMOVE),
            *(task for task in history[keep:] if not task.spec.gave_up and task is not evidence),
        ]


def _changed_version(change: Change) -> bool:
    old, new = change
    return isinstance(old, Task) and isinstance(new, Task) and old.spec.version != new.spec.version


def _evidence(view: View, service_key: str) -> Task | None:
    """The failure that the deployment watcher has yet to act on, or the last that it acted on."""
    service = view.get(Service, service_key)
    if service is None:
        return None
    current = current_deployment(view, service)
    if not current.status.state.finished and (task := early_failure(view, service)):
        return task
    for deployment in view.index(DeploymentsByService)[service_key].values():
        undone = deployment.status.rolled_back_by == service.rollout.deployment
        shown = deployment is current or (undone and not view.all(Sweep))
        if shown and (task := _failed_task(view, deployment)):
            return task
    return None


def _failed_task(view: View, deployment: Deployment) -> Task | None:
    name = deployment.status.failed_task
    return view.get(Task, object_key(deployment.metadata.namespace, name)) if name else None


def _failed_tasks(view: View, service_key: str) -> Iterator[Task]:
    deployments = view.index(DeploymentsByService)[service_key].values()
    return filter(None, (_failed_task(view, each) for each in deployments))


def _old_versions(view: View, service_key: str) -> Iterator[ServiceVersion]:
    service = view.get(Service, service_key)
    in_use = view.index(TasksByVersion)
    for version in view.index(VersionsByOwner)[service_key].values():
        number = version.metadata.generation or 0
        if service and service.metadata.uid == version.metadata.owner_uid:
            recent = number > service.rollout.version - VERSION_HISTORY
            if recent or number == current_deployment(view, service).spec.last_good:
                continue
        if not in_use[version.metadata.key]:
            yield version


def _old_deployments(view: View, service_key: str) -> Iterator[Deployment]:
    service, federation = view.get(Service, service_key), view.get(Federation, service_key)
    deployments = view.index(DeploymentsByService)[service_key].values()
    own = [each for each in deployments if service and each.metadata.owner == service.as_owner]
    own.sort(key=lambda each: (each.spec.version, each.metadata.created_at))
    kept = {each.metadata.key for each in own[-VERSION_HISTORY:]}
    kept |= {service.deployment_key} if service else set()
    kept |= {deployment_key(federation)} if federation else set()
    for deployment in deployments:
        if deployment.status.state.finished and deployment.metadata.key not in kept:
            yield deployment
