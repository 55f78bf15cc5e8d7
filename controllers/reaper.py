"""The reaper: deletes what nothing needs any more, and keeps the store's log short."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..bus.commit import Position
from ..bus.store import Store
from ..bus.view import Change, View
from ..schemas import Deployment, Desired, Service, ServiceVersion, Task
from ..schemas.task import Slot
from .rules.indexes import DeploymentsByService, TasksBySlot, TasksByVersion, VersionsByService
from .rules.rollouts import current_deployment
from .rules.service_keys import only_status_changed
from .runtime.controller import Controller, Term
from .runtime.decision import Decision, Moment

VERSION_HISTORY = 10
"""How many versions and deployments of a service are kept to look at and return to."""

_TRIM_SECONDS = 10
_TRIM_BEHIND = 3
"""How many trims ago the oldest entry kept was the head. A cache further behind relists."""


class Key(NamedTuple):
    service: str
    slot: Slot | None = None
    """None for the service's versions and deployments."""


class Reaper(Controller[Key]):
    name = "reaper"
    watches = (Service, ServiceVersion, Deployment, Task)

    def __init__(self, store: Store) -> None:
        self._store = store

    def keys(self, view: View) -> Iterator[Key]:
        yield from (Key(*slot) for slot in view.index(TasksBySlot).groups)
        owning = view.index(VersionsByService).groups.keys()
        yield from map(Key, owning | view.index(DeploymentsByService).groups.keys())

    def affected(self, view: View, change: Change) -> Iterable[Key]:
        match change.obj:
            case Task() as task if task.finished:
                return Key(task.service_key, task.slot), Key(task.service_key)
            case Service() as service if not only_status_changed(change):
                return (Key(service.metadata.key),)
            case Deployment() as deployment if deployment.status.state.finished:
                return (Key(deployment.service_key),)
            case _:
                return ()

    def reconcile(self, view: View, key: Key, moment: Moment) -> Decision:
        decision = Decision()
        if key.slot is None:
            garbage = (*_old_versions(view, key.service), *_old_deployments(view, key.service))
        else:
            garbage = _old_tasks(view.index(TasksBySlot)[key.service, key.slot].values())
        for obj in garbage:
            if not decision.full:
                decision.delete(obj)
        return decision

    async def lead(self, term: Term[Key], started: Callable[[], None]) -> None:
        started()
        heads: deque[Position] = deque(maxlen=_TRIM_BEHIND + 1)
        while True:
            heads.append((await self._store.read_log(None)).head)
            if len(heads) > _TRIM_BEHIND:
                await self._store.trim_log(heads[0])
            await asyncio.sleep(_TRIM_SECONDS)


def _old_tasks(tasks: Iterable[Task]) -> list[Task]:
    return [task for task in tasks if task.finished and task.spec.desired is Desired.REMOVE]


def _old_versions(view: View, service_key: str) -> Iterator[ServiceVersion]:
    service = view.get(Service, service_key)
    in_use = view.index(TasksByVersion)
    for version in view.index(VersionsByService)[service_key].values():
        number = version.metadata.generation or 0
        if service and service.metadata.uid == version.metadata.owner_uid:
            recent = number > service.rollout.version - VERSION_HISTORY
            if recent or number == current_deployment(view, service).spec.last_good:
                continue
        if not in_use[version.metadata.key]:
            yield version


def _old_deployments(view: View, service_key: str) -> Iterator[Deployment]:
    service = view.get(Service, service_key)
    for deployment in view.index(DeploymentsByService)[service_key].values():
        recent = (
            service is not None
            and service.metadata.uid == deployment.metadata.owner_uid
            and deployment.spec.version > service.rollout.version - VERSION_HISTORY
        )
        if deployment.status.state.finished and not recent:
            yield deployment
