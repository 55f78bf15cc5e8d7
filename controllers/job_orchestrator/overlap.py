"""How the runs of one job, or the hooks of one service, make way for one another."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from covey.bus.cache.view import View
from covey.controllers.domain.jobs.indexes import ActiveRuns, TasksByRun
from covey.controllers.domain.services.status_reasons import format_time
from covey.controllers.domain.services.versions import current_deployment
from covey.schemas import Run, RunState, Service, Trigger
from covey.schemas.units import format_duration


class Verdict(NamedTuple):
    state: RunState
    """`pending` is to wait."""
    reason: str


def _others(view: View, run: Run) -> list[Run]:
    """Those that have not ended, oldest first."""
    return sorted(_rivals(view, run), key=lambda each: each.order)


def _rivals(view: View, run: Run) -> Iterator[Run]:
    active = view.index(ActiveRuns)[run.job_key].values()
    return (each for each in active if each is not run and each.spec.trigger is not Trigger.ONE_OFF)


def why_not_admitted(view: View, run: Run, now: datetime) -> Verdict | None:
    """Asked until a run is admitted. Older runs are judged first."""
    spec, policy = run.spec, run.overlap
    others = _others(view, run) if spec.template.schedule or policy != "allow" else []
    if spec.trigger is Trigger.SCHEDULE and (schedule := spec.template.schedule):
        due = f"It was due at {format_time(spec.due)}"
        if now > spec.due + schedule.late:
            late = format_duration(schedule.late)
            return Verdict(
                RunState.MISSED, f"{due}, and Covey was down for over {late} after that."
            )
        if any(o.spec.trigger is Trigger.SCHEDULE and o.order > run.order for o in others):
            return Verdict(RunState.MISSED, f"{due}, and Covey was down until a later firing.")
    if policy == "allow":
        return None
    if any(not other.status.admitted and other.order < run.order for other in others):
        return Verdict(RunState.PENDING, "")
    ahead = [o for o in others if o.status.admitted and not _gives_way(view, o, run)]
    if policy == "skip" and ahead:
        return Verdict(RunState.SKIPPED, f"{ahead[0].metadata.name} had not ended.")
    if policy == "queue" and ahead[1:]:
        return Verdict(RunState.SKIPPED, f"{ahead[1].metadata.name} was already queued.")
    return None


def run_ahead(view: View, run: Run) -> Run | None:
    """The run that must end before this one begins."""
    for other in () if run.overlap == "allow" else _others(view, run):
        # Recovered tasks that have ended do not count, or two runs could wait for each other.
        tasks = view.index(TasksByRun)[other.metadata.uid].values()
        begun = other.status.version or any(not (t.finished or t.status.lost) for t in tasks)
        if begun or (other.status.admitted and other.order < run.order):
            return other
    return None


def why_superseded(view: View, run: Run) -> str | None:
    if run.spec.trigger is Trigger.HOOK:
        service = view.get(Service, run.job_key)
        deployment = current_deployment(view, service) if service else None
        needed = deployment and not deployment.status.state.finished and deployment.spec.hook
        if needed != run.metadata.name and _is_idle(view, run):
            return "Its deployment ended before it started."
        return None
    if run.spec.trigger is Trigger.ONE_OFF:
        return None
    successors = (other for other in _rivals(view, run) if may_supersede(other, run))
    for other in sorted(successors, key=lambda each: each.order):
        if other.overlap == "replace":
            return f"It was replaced by {other.metadata.name}."
        if _gives_way(view, run, other):
            return f"The job was changed while this run waited, and {other.metadata.name} runs."
    return None


def may_supersede(new: Run, old: Run) -> bool:
    displaces = _edited_between(old, new) or new.overlap == "replace"
    return displaces and new.status.admitted and new.order > old.order


def _edited_between(old: Run, new: Run) -> bool:
    return (old.spec.generation or 0) < (new.spec.generation or 0)


def _gives_way(view: View, old: Run, new: Run) -> bool:
    """A run that cannot start must not hold up the edit that may be the cure."""
    return _edited_between(old, new) and not old.spec.recovered and _is_idle(view, old)


def _is_idle(view: View, run: Run) -> bool:
    """Whether it has no task that is on a node or is about to get one."""
    tasks = [task for task in view.index(TasksByRun)[run.metadata.uid].values() if task.wanted]
    return all(task.placement is None and task.status.cause for task in tasks)
