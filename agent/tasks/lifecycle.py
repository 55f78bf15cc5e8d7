"""What the agent remembers of a task, and how assignments, checks and news change that."""

import re
from collections.abc import Mapping
from dataclasses import field, replace
from enum import StrEnum

from covey.agent.drivers.base import End, Observation
from covey.agent.health.readiness import READY, Readiness
from covey.agent.node.ports import HeldPort
from covey.schemas.base import model
from covey.schemas.manifest.models import Check, TaskTemplate
from covey.schemas.objects.task import Cause, Rejection, TaskState
from covey.schemas.protocol import Assignment, Report

PROVING_TIME = 1.0
"""How long a restarted task without a check must stay up, so that a crash loop is never ready."""

_EARLY_EXIT_TIME = 5.0
_EXIT_CODE = re.compile(r"exited with code \d{1,3}(?=: |$)")

Part = str | None
"""Which of a task's programs: a sidecar's name, or None for the main one."""
Seen = Mapping[Part, Observation]
"""The programs that their drivers have, the main one first."""


class Halt(StrEnum):
    """Why the agent is stopping a task."""

    ASKED = "asked"
    CHECK = "check"
    SIDECAR = "sidecar"
    """One has ended."""
    START = "start"
    """A sidecar cannot be started, and the main program already runs."""
    UNKNOWN = "unknown"
    """It runs, but its record is lost."""


@model
class TaskConfig:
    assignment: Assignment
    template: TaskTemplate
    lease: float | None = None
    """For a `fence` task, the seconds that each renewal grants."""


@model
class Progress:
    readiness: Readiness = field(default_factory=Readiness)


@model
class Edit:
    """An edit in place that is on trial. The plan's checks hold until it takes effect."""

    version: int
    template: TaskTemplate
    trials: dict[str, Readiness]
    """The changed checks that have yet to pass, by sidecar, or under "" for the main program."""


@model
class Record(Progress):
    """The progress that it inherits is the main program's."""

    uid: str
    plan: TaskConfig | None = None
    """None for a task that this node will not start."""
    boot: str = ""
    launched: bool = False
    """The driver has been seen to start the main program."""
    sidecars: dict[str, Progress] = field(default_factory=dict[str, Progress])
    """Those that a driver has been seen to start."""
    version: int | None = None
    """The one in effect."""
    edit: Edit | None = None
    rejected: Rejection | None = None
    halt: Halt | None = None
    culprit: Part = None
    """The program whose end, or whose check, halted the task."""
    final: Report | None = None

    @property
    def parts(self) -> list[Part]:
        return [None, *(self.plan.template.sidecars if self.plan else self.sidecars)]

    @property
    def ready(self) -> bool:
        return all(self.progress(part).readiness.ready for part in self.parts)

    def progress(self, part: Part) -> Progress:
        return self if part is None else self.sidecars.get(part) or Progress()

    def check(self, part: Part) -> Check | None:
        return self.plan.template.programs[part].check if self.plan else None

    def trial(self, part: Part) -> Readiness | None:
        return self.edit.trials.get(part or "") if self.edit else None

    def trial_check(self, part: Part) -> Check | None:
        return self.edit.template.programs[part].check if self.edit and self.trial(part) else None


def program_uid(task: str, part: Part) -> str:
    return task if part is None else f"{task}.{part}"


def ended(record: Record, state: TaskState, reason: str = "", cause: Cause | None = None) -> Record:
    """The record of a task whose end involves no process."""
    return replace(record, final=Report(uid=record.uid, state=state, reason=reason, cause=cause))


def refused(record: Record, port: HeldPort) -> Record:
    cause = Cause.PORT_TAKEN if port.dynamic else Cause.START
    return ended(record, TaskState.FAILED, str(port), cause)


def halted(record: Record, why: Halt, culprit: Part = None) -> Record:
    return record if record.halt or record.final else replace(record, halt=why, culprit=culprit)


def gave_up(record: Record, part: Part, reason: str) -> Record:
    return halted(with_readiness(record, part, Readiness(reason=reason)), Halt.START, part)


def probed(record: Record, part: Part, readiness: Readiness) -> Record:
    """The record after a result of that program's check."""
    check, record = record.check(part), with_readiness(record, part, readiness)
    # The check on trial may be meant to save the task from this one.
    failed = check and readiness.misses >= check.failures and not record.trial(part)
    return halted(record, Halt.CHECK, part) if failed else record


def observed(record: Record, seen: Seen, now: float) -> Record:
    """Take the drivers' news of a task that is not over."""
    # One that is still being prepared is forgotten if the agent restarts, and may be given again.
    begun = [part for part, each in seen.items() if each.pid is not None or each.end]
    if None in begun and not record.launched:
        record = replace(record, launched=True)
    if new := [part for part in begun if part and part not in record.sidecars]:
        record = replace(record, sidecars=record.sidecars | dict.fromkeys(new, Progress()))
    main = seen.get(None)
    if not record.plan or record.halt or not main:
        return record
    if main.end or main.gone:
        return record
    if now < in_doubt_until(record, seen):
        return record
    for name in record.sidecars:
        if name not in seen or seen[name].end:
            return halted(record, Halt.SIDECAR, name)
    for part, each in seen.items():
        if each.pid is not None and not record.check(part):
            record = _without_check(record, part, each, now)
    return record


def in_doubt_until(record: Record, seen: Seen) -> float:
    """Until when to wait for news of the main container, before a sidecar gets the blame.

    A sidecar cannot join the network of a container that has just exited, and the Engine may tell
    of that failure before it tells of the exit.
    """
    bridged = record.plan and record.plan.template.network_mode == "bridge"
    failed = any(each.end is End.UNSTARTABLE and not each.cause for each in seen.values())
    return seen[None].started + _EARLY_EXIT_TIME if bridged and failed and None in seen else 0


def end_of(seen: Seen, part: Part) -> Observation:
    """One that was launched and that its driver no longer has is orphaned."""
    return seen.get(part) or Observation(end=End.ORPHANED, gone=True)


def _without_check(record: Record, part: Part, seen: Observation, now: float) -> Record:
    """The image's own health check decides, if there is one, and otherwise staying up does."""
    before = after = record.progress(part).readiness
    restarted = record.plan and record.plan.assignment.restarted
    if seen.unhealthy is not None:
        # The rest of its text is the check's output, which may hold a secret.
        how = _EXIT_CODE.match(seen.unhealthy)
        reason = "the image's health check failed" + (f": {how[0]}" if how else "")
        failed = Readiness(passed=before.passed, reason=reason)
        return halted(with_readiness(record, part, failed), Halt.CHECK, part)
    if seen.healthy is False:
        after = Readiness(passed=before.passed, reason="waiting for the image's health check")
    elif seen.healthy or before.passed or not restarted or now - seen.started >= PROVING_TIME:
        after = READY
    return record if after == before else with_readiness(record, part, after)


def with_readiness(record: Record, part: Part, readiness: Readiness) -> Record:
    if part is None:
        return replace(record, readiness=readiness)
    return replace(record, sidecars=record.sidecars | {part: Progress(readiness=readiness)})
