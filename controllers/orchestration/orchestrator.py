"""What the two orchestrators share. They differ only in which slots a service has."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import ClassVar, NamedTuple

from covey.bus.cache.view import Change, View
from covey.controllers.domain.dependencies import dependents_affected
from covey.controllers.domain.indexes import TasksByNode, TasksByService, TasksBySlot
from covey.controllers.domain.services.state import ServiceState
from covey.controllers.domain.services.watches import only_status_changed
from covey.controllers.domain.volumes.slots import tasks_given
from covey.controllers.orchestration.drain import drain
from covey.controllers.orchestration.heal import heal
from covey.controllers.orchestration.orphans import stop_orphans
from covey.controllers.orchestration.scale_down import remove_slot, remove_surplus
from covey.controllers.orchestration.service_slot import ServiceSlot
from covey.controllers.orchestration.update import ServicePass, update
from covey.controllers.runtime.controller import Controller
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Deployment, Desired, Job, Mode, Node, Service, ServiceVersion, Task
from covey.schemas.objects.kinds import Stored
from covey.schemas.objects.task import Slot
from covey.schemas.objects.volume import Volume


class Key(NamedTuple):
    service: str
    slot: Slot | None = None
    """None for what concerns all the slots together: the pace of an update."""


class Orchestrator(Controller[Key]):
    watches = (Service, ServiceVersion, Deployment, Task, Node, Volume, Job)
    mode: ClassVar[Mode]
    slots_are_nodes: ClassVar[bool]

    @abstractmethod
    def slots(self, view: View, service: Service) -> Iterable[Slot]:
        """The slots that the service may fill."""

    @abstractmethod
    def why_gone(
        self, view: View, service: Service, slot: Slot, decision: Decision, moment: Moment
    ) -> str | None:
        """Why the slot is to be emptied; None if it is not. It may set the decision's timer."""

    def slots_affected(self, view: View, old: Service, new: Service) -> Iterable[Slot] | None:
        """The slots that an edit concerns, if that is fewer than all."""
        return None

    def keys_for_foreign_task(self, view: View, task: Task) -> Iterable[Key]:
        """For a change to a task that belongs to a service of the other mode, or to no service."""
        return ()

    def keys_for_node(self, view: View, node: str) -> Iterator[Key]:
        for task in view.index(TasksByNode)[node].values():
            if task.wanted:
                yield from self._keys_for_task(task)

    def keys(self, view: View) -> Iterator[Key]:
        for key in view.all(Service).keys() | view.index(TasksByService).groups.keys():
            yield from self._keys_for_service(view, key)

    def affected(self, view: View, change: Change) -> Iterable[Key]:
        obj = change.obj
        if isinstance(obj, Task):
            service, is_routine = self.service_of(obj), _is_routine_progress(*change)
            if service is None:
                return () if is_routine else self.keys_for_foreign_task(view, obj)
            return (Key(service),) if is_routine else (Key(service, obj.slot), Key(service))
        match change:
            case Change(obj=Service() | Job()):
                waiting = dependents_affected(view, change)
                keys = [key for each in waiting for key in self._keys_for_service(view, each)]
                return chain(keys, self._keys_for_edit(view, change))
            case Change(Deployment() as old, Deployment() as new):
                was, now = old.status, new.status
                same = (was.state, was.promoted, was.cleared) == (
                    now.state,
                    now.promoted,
                    now.cleared,
                )
                if same and old.spec is new.spec:
                    return ()
                return self._keys_for_service(view, new.service_key)
            case Change(obj=Node() as node):
                return self.keys_for_node(view, node.metadata.name)
            case Change(obj=Volume() as volume):
                tasks = view.index(TasksBySlot)[volume.service_key, volume.slot].values()
                holders = tasks_given(view, volume) if volume.spec.shared else tasks
                return [key for task in holders for key in self._keys_for_task(task)]
            case _:
                return ()

    def reconcile(self, view: View, key: Key, moment: Moment) -> Decision:
        decision = Decision()
        if key.slot is not None:
            tasks = view.index(TasksBySlot)[key.service, key.slot].values()
            stop_orphans(view, tasks, decision, moment.now)
        service = view.get(Service, key.service)
        if decision.changes or service is None or service.spec.mode is not self.mode:
            return decision
        state = ServiceState(view, service)
        if key.slot is None:
            service_pass = ServicePass(state, decision, moment)
            for step in (remove_surplus, drain, update):
                if not decision.changes:
                    step(service_pass)
        elif because := self.why_gone(view, service, key.slot, decision, moment):
            remove_slot(ServiceSlot(state, key.slot, decision, moment), because)
        else:
            heal(ServiceSlot(state, key.slot, decision, moment))
        if decision.changes:
            decision.guard(service, "metadata")
            decision.guard(state.deployment, "spec")  # Nothing more moves once a pause is stored.
        return decision

    def service_of(self, task: Task) -> str | None:
        """The key of the task's owner, if that is a Service of this orchestrator's mode."""
        return task.service_key if (task.spec.slot is None) == self.slots_are_nodes else None

    def _keys_for_edit(self, view: View, change: Change) -> Iterable[Key]:
        match change:
            case Change(Service() as old, Service() as new):
                if only_status_changed(change) or new.spec.mode is not self.mode:
                    return ()
                if (slots := self.slots_affected(view, old, new)) is not None:
                    return [Key(new.metadata.key, slot) for slot in (*slots, None)]
                return self._keys_for_service(view, new.metadata.key)
            case Change(obj=Service() as service):
                return self._keys_for_service(view, service.metadata.key)
            case _:
                return ()

    def _keys_for_task(self, task: Task) -> tuple[Key, ...]:
        service = self.service_of(task)
        return (Key(service, task.slot), Key(service)) if service else ()

    def _keys_for_service(self, view: View, key: str) -> Iterator[Key]:
        service = view.get(Service, key)
        if service and service.spec.mode is self.mode:
            yield Key(key)
            yield from (Key(key, slot) for slot in self.slots(view, service))
        tasks = view.index(TasksByService)[key].values()
        yield from (Key(key, task.slot) for task in tasks if self.service_of(task))


def _is_routine_progress(old: Stored | None, new: Stored | None) -> bool:
    """Whether a plain task was only created, placed, started or made ready."""
    if not isinstance(new, Task):
        return False
    spec, status = new.spec, new.status
    if spec.paced or spec.surge or spec.restarts or spec.surplus_since or new.finished:
        return False
    if not isinstance(old, Task):
        return spec.desired is Desired.RUNNING
    same = (old.status.lost, old.status.lost_at) == (status.lost, status.lost_at)
    return same and old.spec is spec
