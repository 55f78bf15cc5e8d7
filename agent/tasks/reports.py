"""Turns a task's record and its drivers' observations into a report.

Reports are stored and published, so they never hold what a task or its check has printed.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import product

from covey.agent.drivers.base import End, Observation
from covey.agent.tasks.lifecycle import Observations, current_program, end_of, succeeded
from covey.agent.tasks.task_record import ProgramName, StopReason, TaskRecord
from covey.schemas.manifest.models.check import CHECK_KINDS
from covey.schemas.objects.task import Cause, TaskState
from covey.schemas.protocol import Report
from covey.schemas.units import format_duration

DISK_FULL = "the node's disk is full"
STRANDED = "its node has left the mesh, or has a new subnet"

_START_UP_TIME = 5.0


def current_report(record: TaskRecord, seen: Observations, waiting_reason: str = "") -> Report:
    """Return a task's report. It counts as running once all the programs that it needs do."""
    if record.final:
        return record.final
    main = seen.get(None)
    ending = bool(record.stop_reason or (main and main.end))
    reason = waiting_reason or next(_reasons(record, seen), "")
    if ending:
        reason = _why_ending(record, seen)
    needed = filter(record.depends_on, record.main_and_sidecars)
    started = all(name in seen and seen[name].pid is not None for name in needed)
    if main is None or main.pid is None or not (started or ending):
        return Report(uid=record.uid, state=TaskState.STARTING, reason=reason)
    return Report(
        uid=record.uid,
        state=TaskState.RUNNING,
        ready=record.ready and not ending,
        reason=reason,
        pid=main.pid,
        version=record.version,
        rejected=record.rejected,
        images=_images(record, seen),
    )


def final_report(record: TaskRecord, seen: Observations) -> Report:
    """Return a finished task's report. Its outcome is that of the program that ended it."""
    last = end_of(seen, record.culprit)
    if record.culprit in record.init_steps and succeeded(last):
        last = Observation(end=End.STOPPED)  # The task was stopped between two programs.
    state, cause, reason = _outcome(record, last)
    return Report(
        uid=record.uid,
        state=state,
        reason=about(record, record.culprit, reason) if state is TaskState.FAILED else reason,
        cause=cause,
        exit_code=last.exit_code,
        pid=end_of(seen, None).pid,
        version=record.version,
        rejected=record.rejected,
        images=_images(record, seen),
    )


def never_began(record: TaskRecord, seen: Observations, *, in_doubt: bool) -> bool:
    """Whether it is certain that no program of a finished task began. If wrong, a run repeats.

    `in_doubt` says that a start may have been asked for of which the drivers know nothing.
    """
    if not record.config or (record.final and record.final.state is TaskState.ORPHANED):
        return False
    if not seen.keys() >= record.begun:
        return False

    def withheld(each: Observation) -> bool:
        return each.end is End.STOPPED and each.pid is None and not (each.started or in_doubt)

    if not seen:
        return not in_doubt
    return all(each.end is End.UNSTARTABLE or withheld(each) for each in seen.values())


def may_have_lost_a_port(record: TaskRecord, seen: Observations, report: Report) -> bool:
    """Whether a port that was taken after the agent had checked it could explain this end.

    Early readiness proves little: there may be no check, or the port's holder answered it.
    """
    if record.culprit in record.init_steps:
        return False
    if record.config and record.config.template.network_mode == "bridge":
        # It is the Engine that binds the port, before the container starts.
        return report.cause is Cause.START and record.culprit is None
    return _failed_early(record, seen, report)


def may_have_lacked_space(
    record: TaskRecord, seen: Observations, report: Report, *, repeatable: bool
) -> bool:
    """Whether a full disk could explain this end.

    A task that the node is blamed for runs again, so one that has run must be fit for that.
    """
    last = end_of(seen, record.culprit)
    if record.stop_reason is StopReason.START or last.end is End.UNSTARTABLE:
        return True
    return repeatable and _failed_early(record, seen, report)


def blamed_on_disk(record: TaskRecord) -> TaskRecord:
    final = record.final
    if final is None or final.cause is Cause.NODE:
        return record
    reason = f"{final.reason}; {DISK_FULL}"
    return replace(record, final=replace(final, cause=Cause.NODE, reason=reason))


def about(record: TaskRecord, name: ProgramName, text: str) -> str:
    """Return the text after the program's title. By that, the API knows whose output to show."""
    if not (name and text):
        return text
    return f"{record.config.template.title(name) if record.config else name}: {text}"


def _failed_early(record: TaskRecord, seen: Observations, report: Report) -> bool:
    if record.ticket:  # A run's own exit must show, and must spend a retry.
        return False
    passed = record.has_passed(record.culprit)
    early = not passed or end_of(seen, record.culprit).lasted < _START_UP_TIME
    return early and report.cause in (Cause.EXIT, Cause.CHECK)


def _images(record: TaskRecord, seen: Observations) -> dict[str, str] | None:
    """Return the builds of all the images or of none, since pins may be made from them."""
    images: dict[str, str] = {}
    for name, program in record.config.template.programs.items() if record.config else ():
        if program.image:
            if not (build := name in seen and seen[name].image):
                return None
            images.setdefault(program.image, build)
    return images or None


def _outcome(record: TaskRecord, last: Observation) -> tuple[TaskState, Cause | None, str]:
    if record.ticket and last.end is End.EXITED:  # It ended by itself, before any signal.
        return _outcome_of_exit(record, last)
    if record.stop_reason is StopReason.START:
        return TaskState.FAILED, Cause.START, record.readiness_of(record.culprit).reason
    if last.end is End.UNSTARTABLE:
        return TaskState.FAILED, last.cause or Cause.START, last.reason
    if record.timeout and last.end is not End.EXITED:
        return TaskState.FAILED, Cause.TIMEOUT, _timed_out(record.timeout)
    if last.end is End.FENCED and not (record.config and record.config.lease is None):
        reason = "its node lost touch with the control plane, and its lease ran out"
        return TaskState.STOPPED, Cause.FENCED, reason
    if record.stop_reason is StopReason.CHECK:
        return TaskState.FAILED, Cause.CHECK, record.readiness_of(record.culprit).reason
    if last.end is End.EXITED:
        return _outcome_of_exit(record, last)
    if record.stop_reason is StopReason.NETWORK:
        return TaskState.ORPHANED, None, STRANDED
    if record.stop_reason is StopReason.UNKNOWN:
        return TaskState.ORPHANED, None, "the node lost its record of the task"
    if last.end is End.ORPHANED:
        return TaskState.ORPHANED, None, _why_orphaned(record, last)
    hung_up = record.ticket and record.ticket.interactive and not record.stop_reason
    return TaskState.STOPPED, None, "it lost its client" if hung_up else ""


def _outcome_of_exit(record: TaskRecord, last: Observation) -> tuple[TaskState, Cause | None, str]:
    # A sidecar is meant to last as long as the main program, so even a clean exit is a failure.
    if last.exit_code == 0 and not (record.culprit or last.cause):
        return TaskState.COMPLETED, None, last.reason
    return TaskState.FAILED, last.cause or Cause.EXIT, last.reason or "it has ended"


def _timed_out(timeout: timedelta) -> str:
    return f"it timed out after {format_duration(timeout)}"


def _why_orphaned(record: TaskRecord, last: Observation) -> str:
    if record.config and record.config.template.programs[record.culprit].image:
        return about(record, record.culprit, last.reason or "its container is gone")
    return "the node or its runner restarted"


def _why_ending(record: TaskRecord, seen: Observations) -> str:
    if record.stop_reason in (StopReason.CHECK, StopReason.START):
        return about(record, record.culprit, record.readiness_of(record.culprit).reason)
    if record.stop_reason is StopReason.SIDECAR:
        return about(record, record.culprit, end_of(seen, record.culprit).reason or "it has ended")
    return _timed_out(record.timeout) if record.timeout else ""


def _reasons(record: TaskRecord, seen: Observations) -> Iterator[str]:
    """Yield what the report could give as its reason, the most pressing first."""
    yield from (
        about(record, name, each.preparing) for name, each in seen.items() if each.preparing
    )
    if step := current_program(record, seen):
        steps = list(record.init_steps)
        if step in seen:
            yield about(record, step, f"running ({steps.index(step) + 1} of {len(steps)})")
    for name in record.programs:
        yield from (about(record, name, r.reason) for r in record.results(name) if r.reason)
    for name, kind in product(record.programs, CHECK_KINDS):
        if (trial := record.trial(name, kind)) and trial.reason:
            yield about(record, name, trial.reason)
    yield from (about(record, name, each.warning) for name, each in seen.items() if each.warning)
