"""`covey why`: a finding for each slot that is not as it should be."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice

from covey.bus.cache.view import View
from covey.controllers.domain.dependencies import unmet
from covey.controllers.domain.restarts import how_it_ended
from covey.controllers.domain.services.slot_index import SlotState
from covey.controllers.domain.services.state import ServiceState, SlotTest
from covey.controllers.domain.services.status_reasons import (
    describe_faults,
    describe_kept_tasks,
    explain_slot,
    format_time,
    sentence,
    why_outdated,
)
from covey.schemas import DeploymentState, Health, Service, Task, TaskState
from covey.schemas.api.findings import Finding, TaskFailure
from covey.schemas.manifest.models.policies import Condition
from covey.schemas.objects.kinds import Stored
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.task import Slot
from covey.schemas.units import format_duration

_MOST_SLOTS = 20
_MOST_FAILURES = 5


def findings(view: View, service: Service, now: datetime) -> list[Finding]:
    state = ServiceState(view, service)
    found = list(_of_slots(state, now))
    status, deployment = service.status, state.deployment.status
    if state.unmet_dependency or (state.deployment.held and not deployment.state.finished):
        found += unmet_dependencies(view, service, service.spec.depends_on)
    if outdated := why_outdated(state):
        found.append(Finding(text=outdated, task=deployment.failed_task))
    others = (describe_faults(state) if state.desired else "", describe_kept_tasks(state))
    found += (Finding(text=text) for text in others if text)
    # Whatever else keeps a service from health, its status names it.
    unexplained = not found and status.health not in (Health.HEALTHY, Health.UNKNOWN)
    if unexplained and status.reason not in ("", deployment.reason) and not state.deployment.held:
        found.append(Finding(text=status.reason))
    phase = deployment.state
    unsettled = found or state.deployment.held
    notable = not phase.finished or (unsettled and phase is not DeploymentState.SUCCESSFUL)
    if notable and not outdated:
        said = state.deployment.held and any(deployment.reason in each.text for each in found)
        text = f"Deployment of version {state.target}: {phase}. {'' if said else deployment.reason}"
        found.append(Finding(text=text.strip()))
        if state.deployment.held and phase is DeploymentState.FAILED and not deployment.failed_task:
            found.append(Finding(text="It does not resume by itself. Apply the manifest again."))
    return found


def unmet_dependencies(
    view: View, dependent: Stored, depends_on: Mapping[str, Condition]
) -> Iterator[Finding]:
    for name, condition in depends_on.items():
        if reason := unmet(view, dependent.metadata.namespace, {name: condition}):
            yield Finding(text=f"{reason} See {command(dependent, f'why {name}')}.")


def command(about: Stored, words: str) -> str:
    """A `covey` command in the object's namespace, ready to paste."""
    namespace = about.metadata.namespace
    return f"`covey {words}{'' if namespace == DEFAULT_NAMESPACE else f' -n {namespace}'}`"


def _of_slots(state: ServiceState, now: datetime) -> Iterator[Finding]:
    def some(test: SlotTest) -> list[Slot]:
        return list(islice(state.slots(test), _MOST_SLOTS))

    missing = some(lambda slot: not slot.ready)
    yield from (_missing(state, slot, now) for slot in missing)
    if (more := state.count(lambda slot: not slot.ready) - len(missing)) > 0:
        yield Finding(text=f"{more} more slots are not ready.")
    held_back = state.deployment.held or state.unmet_dependency
    if (empty := state.desired - state.count(lambda slot: True)) > 0 and not held_back:
        yield Finding(text=f"Covey has yet to create {empty} of its tasks.")
    for slot in some(lambda slot: slot.crash_looping and slot.ready):
        yield _with_failures(state, slot, "It is up between crashes.")
    yield from (_contested(state, slot) for slot in some(lambda slot: slot.contested))
    for slot in some(_is_being_replaced):
        yield Finding(slot=slot, text=explain_slot(state, slot))
    for slot in some(lambda slot: slot.ready and slot.paced and not slot.rejected):
        yield from _edit_on_trial(state, slot)


def _is_being_replaced(slot: SlotState) -> bool:
    """A new task that is stuck is left out, since the service's own findings tell of it."""
    on_its_way = slot.surge_version is not None and not (slot.surge_ready or slot.surge_stuck)
    return slot.ready and on_its_way


def _edit_on_trial(state: ServiceState, slot: Slot) -> Iterator[Finding]:
    task = state.slot_index.occupants(slot).main
    if task and task.spec.edited_at and task.status.version != task.spec.version:
        name, reason = task.metadata.name, task.status.reason
        text = f"Task {name} has yet to take version {task.spec.version}"
        yield Finding(slot=slot, text=sentence(f"{text}: {reason}" if reason else text), task=name)


def _missing(state: ServiceState, slot: Slot, now: datetime) -> Finding:
    text = explain_slot(state, slot)
    main, _, gave_up, _ = state.slot_index.occupants(slot)
    if main and (at := main.spec.not_before) and at > now:
        wait = timedelta(seconds=round((at - now).total_seconds()) or 1)
        text += f" The next try is in {format_duration(wait)}, at {format_time(at)}."
    elif gave_up and not main and state.is_spent(gave_up.spec.spent, state.launch_version):
        text += " To run it again, apply that version's manifest."
    elif gave_up and not main:
        text += " Apply the manifest again to retry it."
    failing = not main or main.finished or (main.spec.restarts and main.spec.restarts.streak)
    if failing:
        return _with_failures(state, slot, text)
    # It runs and does not pass its check, so its own output may say why.
    unready = main and main.status.state is TaskState.RUNNING and not main.status.lost
    return Finding(slot=slot, text=text, task=main.metadata.name if main and unready else None)


def _with_failures(state: ServiceState, slot: Slot, text: str) -> Finding:
    failures = recent_failures(state.failures(slot))
    last = failures[0].task if failures else None
    return Finding(slot=slot, text=text, failures=failures, task=last)


def recent_failures(newest_first: Sequence[Task]) -> tuple[TaskFailure, ...]:
    return tuple(map(_failure, newest_first[:_MOST_FAILURES]))


def _failure(task: Task) -> TaskFailure:
    return TaskFailure(
        task=task.metadata.name,
        node=task.node,
        started_at=task.status.started_at,
        finished_at=task.status.finished_at,
        reason=how_it_ended(task),
    )


def _contested(state: ServiceState, slot: Slot) -> Finding:
    old = next(task for task in state.slot_index.occupants(slot).leaving if task.status.lost)
    text = (
        f"Task {old.metadata.name} may still be running on {old.node}, which is down, beside its "
        "replacement. It is stopped when the node returns."
    )
    return Finding(slot=slot, text=text)
