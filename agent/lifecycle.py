"""What the agent remembers of a task, and how that and the driver's news become a report."""

from dataclasses import field, replace
from enum import StrEnum

from ..schemas.base import model
from ..schemas.manifest import TaskTemplate
from ..schemas.protocol import Assignment, Report
from ..schemas.task import Cause, TaskState
from .driver import End, Observation
from .ports import HeldPort
from .readiness import READY, Readiness

PROVING_TIME = 1.0
"""How long a restarted task without a check must stay up, so that a crash loop is never ready."""

_START_UP_TIME = 5.0


class Halt(StrEnum):
    """Why the agent is stopping a task."""

    ASKED = "asked"
    CHECK = "check"
    UNKNOWN = "unknown"
    """It runs, but its record is lost."""


@model
class Plan:
    assignment: Assignment
    template: TaskTemplate
    lease: float | None = None
    """For a `fence` task, the seconds that each renewal grants."""


@model
class Record:
    uid: str
    plan: Plan | None = None
    """None for a task that this node will not start."""
    boot: str = ""
    launched: bool = False
    """The driver has been seen to have it."""
    version: int | None = None
    """The one in effect."""
    check_untried: bool = False
    """The check was changed in place and has given no result yet."""
    readiness: Readiness = field(default_factory=Readiness)
    halt: Halt | None = None
    final: Report | None = None


def ended(record: Record, state: TaskState, reason: str = "", cause: Cause | None = None) -> Record:
    """The record of a task whose end involves no process."""
    return replace(record, final=Report(uid=record.uid, state=state, reason=reason, cause=cause))


def refused(record: Record, port: HeldPort) -> Record:
    cause = Cause.PORT_TAKEN if port.dynamic else Cause.START
    return ended(record, TaskState.FAILED, str(port), cause)


def halted(record: Record, why: Halt) -> Record:
    return record if record.halt or record.final else replace(record, halt=why)


def updated(record: Record, assignment: Assignment, template: TaskTemplate) -> Record:
    """Take a new version's check and stop settings. All else stays as the task was started."""
    if record.plan is None or record.final or record.halt:
        return record
    old = record.plan
    if (assignment.version, template.check, template.stop) == (
        old.assignment.version,
        old.template.check,
        old.template.stop,
    ):
        return record
    untried, readiness = record.check_untried, record.readiness
    if template.check != old.template.check:
        untried = record.launched and template.check is not None
        readiness = replace(readiness, misses=0)
    return replace(
        record,
        plan=replace(
            old,
            assignment=replace(old.assignment, version=assignment.version),
            template=replace(old.template, check=template.check, stop=template.stop),
        ),
        version=record.version if untried else assignment.version,
        check_untried=untried,
        readiness=readiness,
    )


def probed(record: Record, plan: Plan, readiness: Readiness) -> Record:
    """The record after a result of the plan's check."""
    check, version = plan.template.check, plan.assignment.version
    record = replace(record, readiness=readiness, version=version, check_untried=False)
    return halted(record, Halt.CHECK) if check and readiness.misses >= check.failures else record


def observed(record: Record, seen: Observation, now: float) -> Record:
    """The record of a task that the driver has, and that is not gone."""
    if not record.launched:
        record = replace(record, launched=True)
    plan = record.plan
    if not plan or plan.template.check or seen.end or record.halt or record.readiness.ready:
        return record
    proven = record.readiness.passed or now - seen.started >= PROVING_TIME
    return replace(record, readiness=READY) if proven or not plan.assignment.restarted else record


def current_report(record: Record, seen: Observation | None, *, held_up: bool) -> Report:
    if record.final:
        return record.final
    if seen is None or seen.pid is None:
        reason = "waiting for an earlier task of its slot to exit" if held_up else ""
        return Report(uid=record.uid, state=TaskState.STARTING, reason=reason)
    ending = bool(record.halt or seen.end)
    return Report(
        uid=record.uid,
        state=TaskState.RUNNING,
        ready=record.readiness.ready and not ending,
        reason=record.readiness.reason if record.halt is Halt.CHECK or not ending else "",
        pid=seen.pid,
        version=record.version,
    )


def final_report(record: Record, seen: Observation) -> Report:
    cause: Cause | None = None
    if seen.end is End.UNSTARTABLE:
        state, cause, reason = TaskState.FAILED, Cause.START, seen.reason
    elif seen.end is End.FENCED:
        state, cause = TaskState.STOPPED, Cause.FENCED
        reason = "its node lost touch with the control plane, and its lease ran out"
    elif record.halt is Halt.CHECK:
        state, cause, reason = TaskState.FAILED, Cause.CHECK, record.readiness.reason
    elif seen.end is End.EXITED and seen.exit_code == 0:
        state, reason = TaskState.COMPLETED, seen.reason
    elif seen.end is End.EXITED:
        state, cause, reason = TaskState.FAILED, Cause.EXIT, seen.reason
    elif record.halt is Halt.UNKNOWN:
        state, reason = TaskState.ORPHANED, "the node lost its record of the task"
    elif seen.end is End.ORPHANED:
        state, reason = TaskState.ORPHANED, "the node or its runner restarted"
    else:
        state, reason = TaskState.STOPPED, ""
    return Report(
        uid=record.uid,
        state=state,
        reason=reason,
        cause=cause,
        exit_code=seen.exit_code,
        stderr=(seen.stderr or None) if cause else None,
        pid=seen.pid,
        version=record.version,
    )


def failed_starting_up(record: Record, seen: Observation, report: Report) -> bool:
    """Whether a port that was taken after the agent's own look could explain this end.

    Early readiness proves little: there may be no check, or the port's holder answered it.
    """
    early = not record.readiness.passed or seen.lasted < _START_UP_TIME
    return early and report.cause in (Cause.EXIT, Cause.CHECK)
