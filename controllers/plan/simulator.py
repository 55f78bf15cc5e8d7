"""The real controllers at work on a private view, with instant agents and a jumping clock."""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from heapq import heappop, heappush
from itertools import count, islice
from typing import Generic, TypeVar

from covey.bus.cache.view import Change, View
from covey.controllers.deployment_watcher.controller import DeploymentWatcher
from covey.controllers.domain.indexes import TasksByService, VersionsByOwner
from covey.controllers.domain.services.state import ServiceState, SlotTest
from covey.controllers.domain.services.versions import current_deployment
from covey.controllers.global_orchestrator import GlobalOrchestrator
from covey.controllers.orchestration.orchestrator import Key, Orchestrator
from covey.controllers.plan.agents import obey
from covey.controllers.replicated_orchestrator import ReplicatedOrchestrator
from covey.controllers.runtime.decision import BATCH_OBJECTS, Decision, Moment
from covey.controllers.scheduler.controller import Scheduler
from covey.controllers.scheduler.queue import QueueKey
from covey.schemas import Deployment, Mode, Service, Task
from covey.schemas.api.plan import Stall
from covey.schemas.objects.volume import Volume

K = TypeVar("K", bound=Hashable)

ORCHESTRATORS: dict[Mode, Orchestrator] = {
    Mode.REPLICATED: ReplicatedOrchestrator(),
    Mode.GLOBAL: GlobalOrchestrator(),
}
_SCHEDULER = Scheduler()
_WATCHER = DeploymentWatcher()


class _Queue(Generic[K]):
    """First in, first out, without duplicates."""

    def __init__(self) -> None:
        self._order: deque[K] = deque()
        self._members: set[K] = set()

    def __len__(self) -> int:
        return len(self._order)

    def add(self, key: K) -> None:
        if key not in self._members:
            self._members.add(key)
            self._order.append(key)

    def batch(self) -> Iterator[K]:
        for _ in range(min(len(self._order), BATCH_OBJECTS)):
            key = self._order.popleft()
            self._members.remove(key)
            yield key


class Simulator:
    """Only the keys of `services` run. Every other task holds what it holds, and stays put."""

    def __init__(self, view: View, services: Sequence[Service], moment: Moment) -> None:
        self.view = view
        self.moment = moment
        self.stalls: dict[str, Stall] = {}
        """By service key. Such a service is left as it stood when the watcher gave up."""
        self.hurried: set[str] = set()
        """The services whose `parallelism` was raised part of the way."""
        self._steps = 0
        self._orchestrators = {s.metadata.key: ORCHESTRATORS[s.spec.mode] for s in services}
        versions = view.index(VersionsByOwner)
        self._owners = {
            version.metadata.key: key
            for key in self._orchestrators
            for version in versions[key].values()
        }
        self._slots = _Queue[Key]()
        self._tasks = _Queue[str]()
        self._unplaced = _Queue[QueueKey]()
        self._deployments = _Queue[str]()
        self._timers: list[tuple[datetime, int, Key | str]] = []
        self._wake_at: dict[Key | str, datetime] = {}
        self._turns = count()
        # Lazy, so that a huge `replicas` costs no more than the steps allow.
        self._first_pass = (key for s in services for key in self._keys_of(s))
        for service in services:
            self._enlist(service)

    def run(self, steps: int) -> bool:
        """Go on until nothing is left to do, or return False after so many decisions and writes."""
        self._steps = steps
        while self._steps > 0:
            for key in islice(self._first_pass, BATCH_OBJECTS):
                self._slots.add(key)
            if self._slots or self._tasks or self._unplaced:
                self._orchestrate()
                self._schedule()
                self._run_agents()
            elif self._deployments:
                self._watch()
            elif not self._jump():
                return True
        return False

    def hurry(self, parallelism: int) -> None:
        """Move at least so many tasks at a time from here on, which takes far fewer decisions."""
        for key in self._orchestrators:
            standing = ServiceState(self.view, self.view.all(Service)[key])
            slow = standing.service.spec.update.parallelism < parallelism
            if slow and key not in self.stalls and standing.count(outdated_in(standing)):
                set_parallelism(self.view, standing.service, parallelism)
                self.hurried.add(key)
                self._slots.add(Key(key))

    def _keys_of(self, service: Service) -> list[Key]:
        return list(ORCHESTRATORS[service.spec.mode].affected(self.view, Change(None, service)))

    def _enlist(self, service: Service) -> None:
        deployment = current_deployment(self.view, service)
        promoted = replace(deployment, spec=replace(deployment.spec, promoted=True))
        self.view.put(Deployment, deployment.metadata.key, promoted)
        self._deployments.add(service.metadata.key)
        for task in self.view.index(TasksByService)[service.metadata.key].values():
            if task.placement is None:
                self._wake_scheduler(Change(None, task))
            elif not (task.finished or (task.serving and task.status.version == task.spec.version)):
                self._tasks.add(task.metadata.key)

    def _orchestrate(self) -> None:
        for key in self._slots.batch():
            if key.service not in self.stalls:
                decision = self._orchestrators[key.service].reconcile(self.view, key, self.moment)
                self._set_timer(key, decision)
                if self._commit(decision):
                    self._slots.add(key)

    def _schedule(self) -> None:
        for key in self._unplaced.batch():
            stalled = self._owners[key.version] in self.stalls
            if not stalled and self._commit(_SCHEDULER.reconcile(self.view, key, self.moment)):
                self._unplaced.add(key)

    def _run_agents(self) -> None:
        for key in self._tasks.batch():
            self._commit(obey(self.view, self.view.all(Task)[key], self.moment.now))

    def _watch(self) -> None:
        for key in self._deployments.batch():
            if key in self.stalls:
                continue
            decision = _WATCHER.reconcile(self.view, key, self.moment)
            if stall := _stall_in(decision, self.view.all(Service)[key]):
                self.stalls[key] = stall
                continue
            self._set_timer(key, decision)
            if self._commit(decision):
                self._deployments.add(key)

    def _commit(self, decision: Decision) -> bool:
        """Returns whether anything was written."""
        self._steps -= 1 + len(decision.changes)
        for change in decision.changes:
            self.view.put(type(change.obj), change.obj.metadata.key, change.new)
        for change in decision.changes:
            old, new = change
            if isinstance(new, Volume):
                continue
            assert isinstance(new, Task | Deployment), "a rollback is never committed"
            self._deployments.add(new.service_key)
            for orchestrator in ORCHESTRATORS.values():
                for key in orchestrator.affected(self.view, change):
                    if self._orchestrators.get(key.service) is orchestrator:
                        self._slots.add(key)
            if isinstance(new, Task):
                self._wake_scheduler(change)
                if isinstance(old, Task) and _news_for_node(old, new):
                    self._tasks.add(new.metadata.key)
        return bool(decision.changes)

    def _wake_scheduler(self, change: Change) -> None:
        for key in _SCHEDULER.affected(self.view, change):
            if key.version in self._owners:
                self._unplaced.add(key)

    def _set_timer(self, key: Key | str, decision: Decision) -> None:
        at = decision.wake_at
        if at is None:
            self._wake_at.pop(key, None)
        elif at != self._wake_at.get(key):
            self._wake_at[key] = at
            heappush(self._timers, (at, next(self._turns), key))

    def _jump(self) -> bool:
        """Move the clock to the next timer. Time passes only for a deployment under way."""
        fired = False
        while self._timers and not (fired and self._timers[0][0] > self.moment.now):
            at, _, key = heappop(self._timers)
            service = self.view.all(Service)[key if isinstance(key, str) else key.service]
            over = current_deployment(self.view, service).status.state.finished
            if over or self._wake_at.get(key) != at:
                continue
            del self._wake_at[key]
            fired, self.moment = True, replace(self.moment, now=at)
            if isinstance(key, str):
                self._deployments.add(key)
            else:
                self._slots.add(key)
        return fired


def outdated_in(standing: ServiceState) -> SlotTest:
    return lambda slot: slot.version not in (None, standing.target)


def set_parallelism(view: View, service: Service, parallelism: int) -> None:
    spec = replace(service.spec, update=replace(service.spec.update, parallelism=parallelism))
    view.put(Service, service.metadata.key, replace(service, spec=spec))


def _news_for_node(old: Task, new: Task) -> bool:
    same = (old.spec.desired, old.spec.version) == (new.spec.desired, new.spec.version)
    return new.placement is not None and (old.placement is None or not same)


def _stall_in(decision: Decision, service: Service) -> Stall | None:
    for _, new in decision.changes:
        if (
            isinstance(new, Deployment)
            and new.metadata.key == service.deployment_key
            and new.status.state.given_up
        ):
            return Stall(reason=new.status.reason, rolls_back=bool(new.status.rolled_back_by))
    return None
