"""`covey why`: the story of each slot that is not as it should be."""

from datetime import datetime, timedelta
from itertools import islice

from ...bus.view import View
from ...schemas import DeploymentState, Service, Task
from ...schemas.finding import Finding
from ...schemas.task import Slot
from ...schemas.units import format_duration
from .census import SlotState
from .explain import clock, explain_slot, why_outdated
from .readiness import ended_by_itself
from .standing import Standing

_MOST_SLOTS = 20


def findings(view: View, service: Service, now: datetime) -> list[Finding]:
    standing = Standing(view, service)
    missing = list(islice(standing.slots(_is_missing), _MOST_SLOTS))
    found = [_missing(standing, slot, now) for slot in missing]
    if (more := standing.count(_is_missing) - len(missing)) > 0:
        found.append(Finding(text=f"{more} more slots are not ready."))
    if (empty := standing.desired - standing.count(lambda slot: True)) > 0:
        found.append(Finding(text=f"The orchestrator has yet to create {empty} of its tasks."))
    contested = islice(standing.slots(lambda slot: slot.contested), _MOST_SLOTS)
    found += (_contested(standing, slot) for slot in contested)
    status = standing.deployment.status
    if text := why_outdated(standing):
        found.append(Finding(text=text, task=status.failed_task, stderr=status.stderr))
    elif not status.state.finished or (found and status.state is not DeploymentState.SUCCESSFUL):
        text = f"Deployment of version {standing.target}: {status.state}. {status.reason}"
        found.append(Finding(text=text.strip()))
    return found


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
    failed = _last_failure(standing, slot) if failing else None
    if failed and failed.status.stderr:
        return Finding(slot=slot, text=text, task=failed.metadata.name, stderr=failed.status.stderr)
    return Finding(slot=slot, text=text)


def _last_failure(standing: Standing, slot: Slot) -> Task | None:
    ended = filter(ended_by_itself, standing.census.tasks[slot].values())
    return max(ended, key=lambda task: task.spec.epoch, default=None)


def _contested(standing: Standing, slot: Slot) -> Finding:
    old = next(task for task in standing.census.occupants(slot).leaving if task.status.lost)
    text = (
        f"Task {old.metadata.name} may still be running on {old.node}, which is down, beside its "
        "replacement. It is stopped when the node returns."
    )
    return Finding(slot=slot, text=text)
