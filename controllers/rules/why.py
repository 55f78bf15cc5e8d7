"""`covey why`: the story of each slot that is not as it should be."""

from datetime import datetime, timedelta
from heapq import nlargest
from itertools import islice

from ...bus.view import View
from ...schemas import DeploymentState, Health, Service, Task, TaskState
from ...schemas.finding import Finding, TaskFailure
from ...schemas.task import Slot
from ...schemas.units import format_duration
from .census import SlotState
from .explain import clock, explain_slot, sentence, why_outdated
from .readiness import ended_by_itself, how_it_ended
from .standing import Standing

_MOST_SLOTS = 20
_MOST_FAILURES = 5


def findings(view: View, service: Service, now: datetime) -> list[Finding]:
    standing = Standing(view, service)
    missing = list(islice(standing.slots(_is_missing), _MOST_SLOTS))
    found = [_missing(standing, slot, now) for slot in missing]
    if (more := standing.count(_is_missing) - len(missing)) > 0:
        found.append(Finding(text=f"{more} more slots are not ready."))
    looping = islice(standing.slots(lambda slot: slot.crash_looping and slot.ready), _MOST_SLOTS)
    found += (_between_crashes(standing, slot) for slot in looping)
    if (empty := standing.desired - standing.count(lambda slot: True)) > 0:
        found.append(Finding(text=f"The orchestrator has yet to create {empty} of its tasks."))
    contested = islice(standing.slots(lambda slot: slot.contested), _MOST_SLOTS)
    found += (_contested(standing, slot) for slot in contested)
    status = standing.deployment.status
    if text := why_outdated(standing):
        found.append(Finding(text=text, task=status.failed_task))
    elif not status.state.finished or (found and status.state is not DeploymentState.SUCCESSFUL):
        text = f"Deployment of version {standing.target}: {status.state}. {status.reason}"
        found.append(Finding(text=text.strip()))
    if reason := _untold_reason(service, found):
        found.append(Finding(text=reason))
    return found


def _untold_reason(service: Service, found: list[Finding]) -> str:
    """What keeps a service from health may be no slot's doing. Then only its status says it."""
    status = service.status
    if status.health in (Health.HEALTHY, Health.UNKNOWN):
        return ""
    told = any(each.slot is not None or status.reason in each.text for each in found)
    return "" if told else status.reason


def _is_missing(slot: SlotState) -> bool:
    return not slot.ready


def _missing(standing: Standing, slot: Slot, now: datetime) -> Finding:
    text = explain_slot(standing, slot)
    main, _, gave_up, _ = standing.census.occupants(slot)
    if main and (at := main.spec.not_before) and at > now:
        wait = timedelta(seconds=round((at - now).total_seconds()) or 1)
        text += f" The next try is in {format_duration(wait)}, at {clock(at)}."
    elif gave_up and not main:
        text += " Apply the manifest again to retry it."
    failing = not main or main.finished or (main.spec.restarts and main.spec.restarts.streak)
    if failing:
        return _with_failures(standing, slot, text)
    # It runs and does not pass its check, so its own output may say why.
    unready = main and main.status.state is TaskState.RUNNING and not main.status.lost
    return Finding(slot=slot, text=text, task=main.metadata.name if main and unready else None)


def _between_crashes(standing: Standing, slot: Slot) -> Finding:
    main = standing.census.occupants(slot).main
    assert main is not None and main.spec.restarts is not None
    record = main.spec.restarts
    text = (
        f"It is up for now, but has crashed {record.streak} times in a row, with no stable run "
        f"since. The last time: {sentence(record.last_failure)}"
    )
    return _with_failures(standing, slot, text)


def _with_failures(standing: Standing, slot: Slot, text: str) -> Finding:
    ended = filter(ended_by_itself, standing.census.tasks[slot].values())
    failures = tuple(map(_failure, nlargest(_MOST_FAILURES, ended, lambda task: task.spec.epoch)))
    last = failures[0].task if failures else None
    return Finding(slot=slot, text=text, failures=failures, task=last)


def _failure(task: Task) -> TaskFailure:
    return TaskFailure(
        task=task.metadata.name,
        node=task.node,
        started_at=task.status.started_at,
        finished_at=task.status.finished_at,
        reason=how_it_ended(task),
    )


def _contested(standing: Standing, slot: Slot) -> Finding:
    old = next(task for task in standing.census.occupants(slot).leaving if task.status.lost)
    text = (
        f"Task {old.metadata.name} may still be running on {old.node}, which is down, beside its "
        "replacement. It is stopped when the node returns."
    )
    return Finding(slot=slot, text=text)
