"""How many tasks an apply starts, stops, replaces, updates in place and leaves alone."""

from collections import Counter
from dataclasses import replace

from covey.bus.cache.view import View
from covey.controllers.domain.services.slot_index import SlotIndex, SlotTasks
from covey.controllers.domain.services.state import ServiceState
from covey.controllers.domain.services.versions import current_deployment
from covey.controllers.orchestration.orchestrator import Key
from covey.controllers.plan.simulator import Simulator, set_parallelism
from covey.schemas import Deployment, Service, Task
from covey.schemas.api.plan import TaskCounts
from covey.schemas.manifest.diff import Effect
from covey.schemas.manifest.limits import MAX_COUNT
from covey.schemas.objects.task import Slot

WantedSlots = dict[Slot, SlotTasks]

_BY_EFFECT = {Effect.NONE: "leave", Effect.IN_PLACE: "in_place", Effect.REPLACE: "replace"}


def wanted_slots(view: View, service: Service) -> WantedSlots:
    """The slots that have a wanted task."""
    index = view.index(SlotIndex)[service.metadata.uid]
    slots = ((slot, index.occupants(slot)) for slot in index.tasks)
    return {slot: tasks for slot, tasks in slots if tasks.main or tasks.surge}


def finish_unpaced(simulator: Simulator, service: Service, before: WantedSlots) -> None:
    """Have the orchestrator decide at once for the slots that the simulation never reached."""
    view, moment = simulator.view, simulator.moment
    key, deployment = service.metadata.key, current_deployment(view, service)
    set_parallelism(view, service, MAX_COUNT)
    spec, status = replace(deployment.spec, paused=False), replace(deployment.status, promoted=True)
    view.put(Deployment, deployment.metadata.key, replace(deployment, spec=spec, status=status))
    orchestrator = simulator.orchestrator_of(service)
    for slot in (*before, None):
        while changes := orchestrator.reconcile(view, Key(key, slot), moment).changes:
            for change in changes:
                view.put(Task, change.obj.metadata.key, change.new)


def count_tasks(state: ServiceState, before: WantedSlots) -> TaskCounts:
    counts = Counter[str]()
    excused = set(state.excused())
    versions = {task.spec.version for tasks in before.values() for task in tasks[:2] if task}
    effects = {version: state.effect(version) for version in versions}
    for slot, (main, surge, _, _) in before.items():
        was, now = main or surge, state.slot_index.occupants(slot)
        successor = now.surge or now.main
        assert was is not None
        if successor is None:
            counts["stop"] += 1
        elif successor.metadata.uid != was.metadata.uid:
            counts["replace"] += 1
        elif slot in excused and successor.spec.version == was.spec.version:
            counts["leave"] += 1
        else:
            counts[_BY_EFFECT[effects[was.spec.version]]] += 1
    start = state.desired - (len(before) - counts["stop"])
    # The canaries and start-first tasks of a rollout that this one supersedes.
    extras = (surge for main, surge, _, _ in before.values() if main and surge)
    counts["stop"] += sum(not state.view.all(Task)[t.metadata.key].wanted for t in extras)
    return TaskCounts(start=start, **counts)
