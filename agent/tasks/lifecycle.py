"""How assignments, checks and observations change a task's record."""

import re
from collections.abc import Mapping
from dataclasses import replace

from covey.agent.drivers.base import End, Observation
from covey.agent.health.readiness import READY, Readiness
from covey.agent.node.ports import HeldPort
from covey.agent.tasks.task_record import ProgramName, ProgramState, StopReason, TaskRecord
from covey.schemas.manifest.models.check import CheckKind
from covey.schemas.objects.task import Cause, TaskState
from covey.schemas.protocol import Report

MIN_UPTIME = 1.0
"""How long a restarted task without a check must stay up, so that a crash loop is never ready."""

_EARLY_EXIT_TIME = 5.0
_EXIT_CODE = re.compile(r"exited with code \d{1,3}(?=: |$)")

Observations = Mapping[ProgramName, Observation]
"""What the drivers see of a task's programs, in the order of their starts."""


def current_program(record: TaskRecord, seen: Observations) -> ProgramName:
    """Return the init step that runs, is next or has failed. After the last, the main program."""
    if None in seen:
        return None
    return next((name for name in record.init_steps if not succeeded(seen.get(name))), None)


def succeeded(seen: Observation | None) -> bool:
    """Whether a program has ended by itself with code 0, and nothing of it is left."""
    return bool(seen and seen.gone and seen.end is End.EXITED and seen.exit_code == 0)


def due_programs(record: TaskRecord, seen: Observations) -> list[ProgramName]:
    """Return the programs whose turn it is to start."""
    if (main := seen.get(None)) is None:
        name = current_program(record, seen)
        return [] if record.launched or name in seen or name in record.steps_begun else [name]
    if main.pid is None or main.end:
        return []
    return [name for name in record.main_and_sidecars if name not in (*seen, *record.sidecars)]


def is_ending(record: TaskRecord, seen: Observations) -> bool:
    needed = filter(record.depends_on, record.main_and_sidecars)
    return bool(record.stop_reason) or any(name in seen and seen[name].end for name in needed)


def ended(
    record: TaskRecord, state: TaskState, reason: str = "", cause: Cause | None = None
) -> TaskRecord:
    """Return the record of a task that ends without any process's exit."""
    return replace(record, final=Report(uid=record.uid, state=state, reason=reason, cause=cause))


def refused(record: TaskRecord, port: HeldPort) -> TaskRecord:
    cause = Cause.PORT_TAKEN if port.dynamic else Cause.START
    return ended(record, TaskState.FAILED, str(port), cause)


def stopping(record: TaskRecord, why: StopReason, culprit: ProgramName = None) -> TaskRecord:
    if record.stop_reason or record.final:
        return record
    return replace(record, stop_reason=why, culprit=culprit)


def sidecar_unstartable(record: TaskRecord, name: ProgramName, reason: str) -> TaskRecord:
    record = with_readiness(record, name, Readiness(reason=reason))
    return stopping(record, StopReason.START, name) if record.depends_on(name) else record


def probed(record: TaskRecord, name: ProgramName, readiness: Readiness) -> TaskRecord:
    """Return the record after a result of the program's check."""
    check, record = record.check(name), with_readiness(record, name, readiness)
    # A new check on trial may be meant to replace this failing one.
    failed = check and readiness.misses >= check.failures and not record.trial(name)
    fatal = failed and record.depends_on(name)
    return stopping(record, StopReason.CHECK, name) if fatal else record


def observed(record: TaskRecord, seen: Observations, now: float) -> TaskRecord:
    """Return the record of an unfinished task, updated by what the drivers see."""
    # A program that is being prepared is forgotten if the agent restarts, and may be started again.
    begun = [name for name, each in seen.items() if each.pid is not None or each.end]
    if None in begun and not record.launched:
        record = replace(record, launched=True)
    for name in (name for name in begun if name and name not in record.begun):
        if name in record.init_steps:
            record = replace(record, steps_begun=(*record.steps_begun, name))
        else:
            record = with_readiness(record, name, Readiness())
    main = seen.get(None)
    if not record.config or record.stop_reason:
        return record
    if not main:
        return _after_init_step(record, seen)
    if main.end or main.gone:
        return record
    if now < sidecar_blame_time(record, seen):
        return record
    for name in filter(record.depends_on, record.sidecars):
        if name not in seen or seen[name].end:
            return stopping(record, StopReason.SIDECAR, name)
    for name in record.main_and_sidecars:
        if name in seen and seen[name].pid is not None and not record.check(name):
            record = _without_check(record, name, seen[name], now)
    return record


def _after_init_step(record: TaskRecord, seen: Observations) -> TaskRecord:
    """A step that has begun and did not succeed is not repeated: a replacement starts afresh."""
    name = current_program(record, seen)
    failed = name in record.steps_begun and end_of(seen, name).gone
    return stopping(record, StopReason.INIT, name) if failed else record


def sidecar_blame_time(record: TaskRecord, seen: Observations) -> float:
    """Return until when to wait for the main container's exit, before blaming a sidecar.

    A sidecar cannot join the network of a container that has just exited, and the Engine may tell
    of that failure before it tells of the exit.
    """
    if record.ticket:
        return 0
    bridged = record.config and record.config.template.network_mode == "bridge"
    failed = any(each.end is End.UNSTARTABLE and not each.cause for each in seen.values())
    return seen[None].started + _EARLY_EXIT_TIME if bridged and failed and None in seen else 0


def end_of(seen: Observations, name: ProgramName) -> Observation:
    """Return a launched program's state. If its driver no longer has it, it is orphaned."""
    return seen.get(name) or Observation(end=End.ORPHANED, gone=True)


def _without_check(
    record: TaskRecord, name: ProgramName, seen: Observation, now: float
) -> TaskRecord:
    """Judge a program with no check: by its image's HEALTHCHECK, or else by its staying up."""
    before = after = record.readiness_of(name)
    if record.ticket:  # A web server's HEALTHCHECK would fail a migration from the same image.
        return record if before == READY else with_readiness(record, name, READY)
    restarted = record.config and record.config.assignment.restarted
    if seen.unhealthy is not None:
        # The rest of its text is the check's output, which may hold a secret.
        how = _EXIT_CODE.match(seen.unhealthy)
        reason = "the image's health check failed" + (f": {how[0]}" if how else "")
        failed = Readiness(passed=before.passed, reason=reason)
        return stopping(with_readiness(record, name, failed), StopReason.CHECK, name)
    if seen.healthy is False:
        after = Readiness(passed=before.passed, reason="waiting for the image's health check")
    elif seen.healthy or before.passed or not restarted or now - seen.started >= MIN_UPTIME:
        after = READY
    return record if after == before else with_readiness(record, name, after)


def with_readiness(
    record: TaskRecord, name: ProgramName, readiness: Readiness, kind: CheckKind = "check"
) -> TaskRecord:
    change = {"readiness" if kind == "check" else "readiness_check": readiness}
    if name is None:
        return replace(record, **change)
    state = replace(record.sidecars.get(name) or ProgramState(), **change)
    return replace(record, sidecars=record.sidecars | {name: state})
