"""Runs the real controllers on a private view, with agents that obey at once."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any

from covey.bus.cache.view import Change, View
from covey.controllers.dispatcher.reports import after_report
from covey.controllers.domain.indexes import TasksByService, VersionsByOwner
from covey.controllers.domain.services.state import ServiceState, SlotTest
from covey.controllers.domain.services.versions import current_deployment
from covey.controllers.orchestration.orchestrator import Key, Orchestrator
from covey.controllers.registry import CONTROLLERS
from covey.controllers.runtime.controller import Controller
from covey.controllers.runtime.decision import BATCH_OBJECTS, Decision, Moment
from covey.controllers.runtime.memory_loop import MemoryLoop
from covey.controllers.scheduler.queue import QueueKey
from covey.controllers.settings import ControllerSettings
from covey.schemas import Deployment, Desired, Mode, Node, NodeState, Service, Task, TaskState
from covey.schemas.api.plan import Stall
from covey.schemas.protocol import Report

_FOR_EVER = datetime.max.replace(tzinfo=UTC)


class Simulator(MemoryLoop):
    """Only the keys of `services` run. Every other task stays where it is, with what it holds."""

    def __init__(self, view: View, services: Sequence[Service], moment: Moment) -> None:
        phases = _phases({service.spec.mode for service in services})
        super().__init__(view, chain(*phases), moment)
        self._phases = [[controller.name for controller in phase] for phase in phases]
        self.stalls: dict[str, Stall] = {}
        """By service key. Such a service is left as it stood when its deployment gave up."""
        self.hurried: set[str] = set()
        """The services whose `parallelism` was raised part of the way."""
        self._steps = 0
        self._services = dict.fromkeys(service.metadata.key for service in services)
        versions = view.index(VersionsByOwner)
        self._service_of_version = {
            version.metadata.key: key
            for key in self._services
            for version in versions[key].values()
        }
        # Lazy, so that a huge `replicas` costs no more than the steps allow.
        self._first_pass = (
            (name, key)
            for service in services
            for name, controller in self.controllers.items()
            if Service in controller.watches
            for key in list(controller.affected(view, Change(None, service)))
        )
        for service in services:
            deployment = current_deployment(view, service)
            promoted = replace(deployment, spec=replace(deployment.spec, promoted=True))
            view.put(Deployment, deployment.metadata.key, promoted)
            for task in view.index(TasksByService)[service.metadata.key].values():
                if task.placement is None or _awaits_node(task):
                    self.notify(Change(None, task))

    def run(self, steps: int) -> bool:
        """Go on until nothing is left to do, or return False after so many decisions and writes."""
        self._steps = steps
        while self._steps > 0:
            for name, key in islice(self._first_pass, BATCH_OBJECTS):
                self.queues[name][key] = None
            if not any(map(self._run_phase, self._phases)) and not self.advance():
                return True
        return False

    def hurry(self, parallelism: int) -> None:
        """Move at least so many tasks at a time from here on, which takes far fewer decisions."""
        for key in self._services:
            state = ServiceState(self.view, self.view.all(Service)[key])
            slow = state.service.spec.update.parallelism < parallelism
            if slow and key not in self.stalls and state.count(outdated_in(state)):
                set_parallelism(self.view, state.service, parallelism)
                self.hurried.add(key)
                self.wake(self.orchestrator_of(state.service).name, [Key(key)])

    def orchestrator_of(self, service: Service) -> Orchestrator:
        orchestrators = (c for c in self.controllers.values() if isinstance(c, Orchestrator))
        return next(each for each in orchestrators if each.mode is service.spec.mode)

    def wake(self, name: str, keys: Iterable[Hashable]) -> None:
        queue = self.queues[name]
        for key in keys:
            if key not in queue and self._service_of(key) in self._services:
                queue[key] = None

    def decide(self, name: str, key: Hashable) -> Decision:
        service_key = self._service_of(key)
        if service_key in self.stalls:
            return Decision()
        decision = super().decide(name, key)
        for _, new in decision.changes:
            if isinstance(new, Deployment) and (stall := self._stall_in(new, service_key)):
                self.stalls[service_key] = stall
                return Decision()
        self._steps -= 1 + len(decision.changes)
        return decision

    def worth_waiting_for(self, key: Hashable) -> bool:
        """Time passes only for a deployment that is under way."""
        service = self.view.all(Service)[self._service_of(key)]
        return not current_deployment(self.view, service).status.state.finished

    def _run_phase(self, names: list[str]) -> bool:
        """Give each controller one batch. Returns whether any had work."""
        busy = False
        for name in names:
            if queue := self.queues[name]:
                busy = True
                for key in list(islice(queue, BATCH_OBJECTS)):
                    self.step(name, key)
        return busy

    def _service_of(self, key: Any) -> str:
        """A planned controller's key is a service's key, or a tuple that starts with one."""
        if isinstance(key, QueueKey):
            return self._service_of_version.get(key.version, "")
        return key if isinstance(key, str) else key[0]

    def _stall_in(self, deployment: Deployment, service_key: str) -> Stall | None:
        status, service = deployment.status, self.view.all(Service)[service_key]
        if status.state.given_up and deployment.metadata.key == service.deployment_key:
            return Stall(reason=status.reason, rolls_back=bool(status.rolled_back_by))
        return None


_TaskKey = tuple[str, str]
"""The keys of a service and of one of its tasks."""


class _Agents(Controller[_TaskKey]):
    """Stands in for the dispatcher and the nodes. The new version always works."""

    name = "dispatcher"
    watches = (Task,)

    def affected(self, view: View, change: Change) -> Iterable[_TaskKey]:
        old, new = change
        if not (isinstance(new, Task) and new.placement):
            return ()
        told = old.spec if isinstance(old, Task) and old.placement else None
        if told and (told.desired, told.version) == (new.spec.desired, new.spec.version):
            return ()
        return [(new.owner_key, new.metadata.key)]

    def reconcile(self, view: View, key: _TaskKey, moment: Moment) -> Decision:
        service_key, task_key = key
        decision, task = Decision(final=True), view.all(Task)[task_key]
        node = view.get(Node, task.node or "")
        if task.finished or task.status.lost or node is None or node.status.state is NodeState.DOWN:
            return decision
        uid, version = task.metadata.uid, task.spec.version
        target = view.all(Service)[service_key].rollout.version
        if task.staged:
            report = Report(uid=uid, state=TaskState.STARTING, prepared=True)
        elif task.spec.desired is not Desired.RUNNING:
            report = Report(uid=uid, state=TaskState.STOPPED)
        elif task.status.state is not TaskState.RUNNING or version == target:
            report = Report(uid=uid, state=TaskState.RUNNING, ready=True, version=version)
        else:
            return decision  # An outdated task that runs stays as healthy or as broken as it is.
        status = after_report(task.status, report, moment.now)
        decision.update(
            task, status=replace(status, confirmed_at=_FOR_EVER) if report.ready else status
        )
        return decision


def _phases(modes: set[Mode]) -> list[list[Controller[Any]]]:
    """The planned controllers, without the orchestrators of other modes. Agents end phase 1."""
    defaults = ControllerSettings.model_construct()
    phases: dict[int, list[Controller[Any]]] = {}
    for registration in CONTROLLERS.values():
        if registration.plan_phase:
            controller = registration.build(defaults, None)
            if not isinstance(controller, Orchestrator) or controller.mode in modes:
                phases.setdefault(registration.plan_phase, []).append(controller)
    phases[1].append(_Agents())
    return [phases[number] for number in sorted(phases)]


def outdated_in(state: ServiceState) -> SlotTest:
    return lambda slot: slot.version not in (None, state.target)


def set_parallelism(view: View, service: Service, parallelism: int) -> None:
    spec = replace(service.spec, update=replace(service.spec.update, parallelism=parallelism))
    view.put(Service, service.metadata.key, replace(service, spec=spec))


def _awaits_node(task: Task) -> bool:
    return not (task.finished or (task.serving and task.status.version == task.spec.version))
