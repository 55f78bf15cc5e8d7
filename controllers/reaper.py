"""The reaper: removes what deleted owners leave, prunes history, and keeps the store's log short.

It never changes what runs or what status says.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import chain, islice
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
from covey.controllers.domain.jobs.indexes import RunsByJob
from covey.controllers.domain.jobs.retention import beyond_history, expires_at
from covey.controllers.domain.regions.plans import deployment_key
from covey.controllers.domain.rollouts.min_healthy import EndedTasksByVersion, early_failure
from covey.controllers.domain.secrets import is_needed
from covey.controllers.domain.services.slot_index import is_crash_looping
from covey.controllers.domain.services.versions import current_deployment
from covey.controllers.domain.services.watches import only_status_changed
from covey.controllers.orchestration.orphans import is_orphan, owned_by
from covey.controllers.runtime.controller import Controller, Term
from covey.controllers.runtime.decision import BATCH_OBJECTS, Decision, Moment
from covey.schemas import Deployment, Desired, Job, Run, Service, ServiceVersion, Task, TaskState
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.gc import Sweep
from covey.schemas.objects.kinds import KINDS, OWNERS, OWNERSHIP, Stored
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.secrets import Config, ContentRevision, Secret
from covey.schemas.objects.service import ImagePins
from covey.schemas.objects.task import Slot

VERSION_HISTORY = 10
"""How many versions and deployments of a service are kept to look at and return to."""

_TRIM_SECONDS = 5
_LOG_KEPT = timedelta(seconds=15)
"""The log holds between once and twice this much. A cache that is further behind relists."""


class ObjectKey(NamedTuple):
    """An object that may have become garbage."""

    kind: str
    key: str


class SlotKey(NamedTuple):
    """A slot's tasks."""

    owner: str
    slot: Slot


Key = ObjectKey | SlotKey | str
"""A service's key stands for its old versions, deployments and runs; a job's for its runs."""


class Reaper(Controller[Key]):
    name = "reaper"

    def __init__(self, store: Store | None, task_history: int) -> None:
        self._store = store
        self._task_history = task_history
        deletable = [kind for kind, rule in OWNERSHIP.items() if self.name in rule.delete]
        self._by_object = [kind for kind in deletable if kind is not Task]  # Tasks go by slot.
        kinds = dict.fromkeys((*OWNERS.values(), *deletable, Federation, Secret, Config))
        self.watches = tuple(kinds)

    def interest(self, task: Task) -> Interest:
        return Interest.EVERYTHING if task.spec.restarts else Interest.END

    def keys(self, view: View) -> Iterator[Key]:
        yield from (SlotKey(*slot) for slot in view.index(TasksBySlot).groups)
        yield from view.index(DeploymentsByService).groups
        yield from view.index(RunsByJob).groups
        for kind in self._by_object:
            yield from map(_key_of, view.all(kind).values())

    def affected(self, view: View, change: Change) -> Iterable[Key]:
        obj, sweeps = change.obj, view.all(Sweep)
        keys = (
            _after_task(view, obj, change) if isinstance(obj, Task) else self._after(view, change)
        )
        return (*keys, *map(_key_of, sweeps.values())) if sweeps else keys

    def _after(self, view: View, change: Change) -> Iterator[Key]:
        """For a change to anything but a task."""
        obj = change.obj
        if change.new and is_orphan(view, obj):
            yield _key_of(obj)
        if change.new is None and type(obj).__name__ in OWNERS:
            yield from map(_key_of, owned_by(view, obj, self._by_object))
        if isinstance(change.new, Sweep):
            yield from self.keys(view)
        yield from _no_longer_needed(view, change)

    def reconcile(self, view: View, key: Key, moment: Moment) -> Decision:
        decision = Decision()
        garbage: Iterable[Stored] = ()
        if isinstance(key, SlotKey):
            garbage = self._old_tasks(view, *key)
        elif isinstance(key, ObjectKey):
            obj = view.get(KINDS[key.kind], key.key)
            garbage = [obj] if obj and self._is_garbage(view, obj) else ()
        else:
            old = chain(_old_rollouts(view, key), _old_runs(view, key, decision, moment.now))
            garbage = (each for each in old if not _is_in_use(view, each))
        for obj in islice(garbage, BATCH_OBJECTS):
            decision.delete(obj)
            if isinstance(obj, ContentRevision):
                decision.private[obj.value_id] = None
        return decision

    async def lead(self, term: Term[Key], started: Callable[[], None]) -> None:
        started()
        while True:
            await self.trim_log(term.now())
            await asyncio.sleep(_TRIM_SECONDS)

    async def trim_log(self, now: datetime) -> None:
        """Trim up to the stored bookmark, and move that to the head, so short terms trim too."""
        assert self._store, "a reaper that is run in memory never leads"
        marked = await self._store.bookmark_note(self.name)
        if marked and now - datetime.fromisoformat(marked) < _LOG_KEPT:
            return
        head = (await self._store.read_log(None)).head
        if marked:
            await self._store.trim_log(head)
        await self._store.bookmark(self.name, head, now.isoformat())

    def _is_garbage(self, view: View, obj: Stored) -> bool:
        match obj:
            case ContentRevision():
                return not is_needed(view, obj)
            case ImagePins() if view.get(ServiceVersion, obj.metadata.key) is None:
                return True
            case Sweep():
                slots = view.index(TasksBySlot).groups
                return not any(self._old_tasks(view, *slot) for slot in slots)
            case _:
                return is_orphan(view, obj) and not _is_in_use(view, obj)

    def _old_tasks(self, view: View, owner_key: str, slot: Slot) -> list[Task]:
        tasks = view.index(TasksBySlot)[owner_key, slot].values()
        over = [task for task in tasks if task.finished and not task.wanted]
        if not over:
            return []
        history = [task for task in over if task.spec.desired is Desired.SHUTDOWN]
        history.sort(key=lambda task: task.spec.epoch, reverse=True)
        newest = max(tasks, key=lambda task: task.spec.epoch)
        least = bool(newest.spec.attempt)  # A run's output lasts as long as the run.
        keep = 0 if view.all(Sweep) else max(self._task_history, least)
        failing = newest.spec.restarts and (is_crash_looping(newest) or not newest.serving)
        if (newest.finished or failing) and not _has_done_its_work(newest):
            keep = max(keep, 1)  # `covey why` quotes its output.
        kept = _failure_to_keep(view, owner_key) if history[keep:] else None
        return [
            *(task for task in over if task.spec.desired is Desired.REMOVE),
            *(task for task in history[keep:] if not task.spec.gave_up and task is not kept),
        ]


def _has_done_its_work(task: Task) -> bool:
    """Whether it is a run's task whose success the run has recorded."""
    attempt, succeeded = task.spec.attempt, task.status.state is TaskState.COMPLETED
    return bool(attempt and succeeded and not (task.wanted or attempt.cut_short))


def _key_of(obj: Stored) -> Key:
    if isinstance(obj, Task):
        return SlotKey(obj.owner_key, obj.slot)
    return ObjectKey(type(obj).__name__, obj.metadata.key)


def _is_in_use(view: View, obj: Stored) -> bool:
    """What keeps an object that is an orphan, or too old to count as history."""
    match obj:
        case ServiceVersion() | ImagePins():
            return bool(view.index(TasksByVersion)[obj.metadata.key])
        case Deployment():
            federation = view.get(Federation, obj.service_key)
            reported = federation is not None and deployment_key(federation) == obj.metadata.key
            return reported or not obj.status.state.finished
        case Run():
            deployments = view.index(DeploymentsByService)[obj.job_key].values()
            hooks = (each.spec.hook for each in deployments if not each.status.state.finished)
            return not obj.finished or obj.metadata.name in hooks
        case _:
            return False


def _after_task(view: View, task: Task, change: Change) -> Iterator[Key]:
    """The task's slot, and the version that it was the last to use."""
    old, new = change
    if isinstance(old, Task) and (new is None or old.spec.version != task.spec.version):
        yield _key_of(task)
        if not view.index(TasksByVersion)[old.version_key]:
            yield from (task.owner_key, ObjectKey(ServiceVersion.__name__, old.version_key))
    elif task.finished:
        yield _key_of(task)
    elif task.spec.restarts or old is None:
        # What is kept of the slot's history depends on its newest task.
        alone = len(view.index(TasksBySlot)[task.owner_key, task.slot]) == 1
        yield from () if alone else (_key_of(task),)


def _no_longer_needed(view: View, change: Change) -> Iterable[Key]:
    """The keys of whatever the changed object may have been keeping."""
    match change.obj:
        case ImagePins() as pins:
            return (_key_of(pins),)
        case Run() as run if run.finished:
            return (run.job_key,)
        case Job(metadata=metadata):
            return (metadata.key,)
        case Service() as service if not only_status_changed(change):
            key = service.metadata.key
            return key, *map(_key_of, _failed_tasks(view, key))
        case Deployment(service_key=key) as deployment if deployment.status.state.finished:
            ended = view.index(EndedTasksByVersion)[deployment.version_key].values()
            return key, *map(_key_of, (*ended, *_failed_tasks(view, key)))
        case Federation(metadata=metadata):
            deployments = view.index(DeploymentsByService)[metadata.key].values()
            return metadata.key, *map(_key_of, deployments)
        case Secret() | Config() if isinstance(change.old, Secret | Config):
            return (ObjectKey(ContentRevision.__name__, change.old.spec.revision),)
        case ServiceVersion() as version if change.new is None:
            revisions = (ObjectKey(ContentRevision.__name__, n) for n in version.contents.values())
            return ObjectKey(ImagePins.__name__, version.metadata.key), *revisions
        case _:
            return ()


def _failure_to_keep(view: View, service_key: str) -> Task | None:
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


def _old_runs(view: View, key: str, decision: Decision, now: datetime) -> Iterator[Run]:
    ended = [run for run in view.index(RunsByJob)[key].values() if run.finished]
    yield from (run for run in ended if (at := expires_at(run)) and decision.due(at, now))
    yield from beyond_history(view, key, (run for run in ended if not is_orphan(view, run)))
    yield from (run for run in ended if is_orphan(view, run) and not expires_at(run))


def _old_rollouts(view: View, service_key: str) -> Iterator[ServiceVersion | Deployment]:
    """The versions and deployments beyond a service's history, and those that never started."""
    deployments = view.index(DeploymentsByService)[service_key].values()
    yield from (each for each in deployments if each.metadata.owner is None)
    if (service := view.get(Service, service_key)) is None:
        return
    uid, last_good = service.metadata.uid, current_deployment(view, service).spec.last_good
    for version in view.index(VersionsByOwner)[service_key].values():
        number = version.metadata.generation or 0
        old = number <= service.rollout.version - VERSION_HISTORY
        if version.metadata.owner_uid == uid and old and number != last_good:
            yield version
    own = [each for each in deployments if each.metadata.owner_uid == uid]
    own.sort(key=lambda each: (each.spec.version, each.metadata.created_at))
    yield from (d for d in own[:-VERSION_HISTORY] if d.metadata.key != service.deployment_key)
