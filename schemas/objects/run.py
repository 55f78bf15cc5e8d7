"""A run: one execution of a job, of a service's hook, or of a one-off command."""

from dataclasses import field
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from covey.schemas.base import model
from covey.schemas.manifest.models.job import JobSpec
from covey.schemas.objects.metadata import Metadata, Owner, object_key
from covey.schemas.objects.service import version_name

RUN = "Run"


class RunState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    """An earlier run had not ended."""
    MISSED = "missed"
    """Covey was down for longer than `schedule.late`."""
    UNKNOWN = "unknown"
    """It may or may not have run. A node that returns can still settle that."""

    @property
    def finished(self) -> bool:
        return self not in (self.PENDING, self.RUNNING)

    @property
    def bad(self) -> bool:
        return self in (self.FAILED, self.UNKNOWN, self.MISSED)


class Trigger(StrEnum):
    APPLY = "apply"
    SCHEDULE = "schedule"
    MANUAL = "manual"
    HOOK = "hook"
    ONE_OFF = "one-off"

    @property
    def of_a_job(self) -> bool:
        """Whether it does a job's own work, and so counts for its status and for overlaps."""
        return self not in (self.HOOK, self.ONE_OFF)


@model
class SlotOutcomes:
    """The slots that have ended: ranges such as `1-500`, or for a global job the nodes' names."""

    succeeded: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    cancelled: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()


@model
class Interactive:
    """The main program's standard streams are kept for one client to attach to."""

    stdin: bool = True
    tty: bool = False
    rows: Annotated[int, Field(ge=1, le=65535)] = 24
    columns: Annotated[int, Field(ge=1, le=65535)] = 80
    """The terminal's size until the client attaches."""


@model
class Overrides:
    """What the request for a run of a job changed in the job's task."""

    env: dict[str, str] = field(default_factory=dict)
    image: str | None = None


@model
class RunSpec:
    job: str
    """The job's name, or for a hook or a one-off the service's."""
    trigger: Trigger
    due: datetime
    """The firing's time, or else when the run was asked for."""
    template: JobSpec
    """What to run, as it was then. Its `from` and its secrets are looked up when it begins."""
    version: int | None = None
    """The job's version, or for a hook the service's."""
    generation: int | None = None
    """The job's."""
    missed_since: datetime | None = None
    """The first of the earlier firings that passed in an outage. Those have no runs."""
    awaits: tuple[str, ...] = ()
    """Its dependencies in the same apply. It waits for their outcome, and fails with them."""
    retry_of: str | None = None
    inherited: SlotOutcomes | None = None
    """The slots that a retry leaves alone."""
    nodes: tuple[str, ...] = ()
    """For a retry of a global job, the nodes of the first run."""
    overrides: Overrides | None = None
    """They are in `template` already. A retry lays them over the job as it is by then."""
    interactive: Interactive | None = None
    cancelled_by: str | None = None
    """The token that asked to cancel it."""
    recovered: bool = False
    """The store lost it, and it was rebuilt from nodes' receipts. It starts nothing more."""


@model
class SlotFailure:
    slot: int | str
    state: RunState
    reason: str
    task: str | None = None
    node: str | None = None
    exit_code: int | None = None


@model
class RunStatus:
    """The counts are of slots."""

    state: RunState = RunState.PENDING
    reason: str = ""
    total: int = 0
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0
    unknown: int = 0
    exit_code: int | None = None
    """0 for a success. For a failure, that of the first of `failures`, if it exited."""
    failures: tuple[SlotFailure, ...] = ()
    """The first few slots that are failed or unknown."""
    slots: SlotOutcomes = field(default_factory=SlotOutcomes)
    nodes: tuple[str, ...] = ()
    """A global job's slots."""
    admitted: bool = False
    """It has passed the rules of overlap and lateness."""
    awaiting_promotion_of: str | None = None
    """It cannot start until the canaries of this service, which it depends on, are promoted."""
    version: int | None = None
    """Of the spec that its tasks are made from. None until it has begun."""
    closed: str | None = None
    """Why it starts no more tasks."""
    stop_as: RunState | None = None
    """While its tasks are being stopped, what their slots then count as."""
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def counts(self) -> dict[RunState, int]:
        """Of the slots that are running or have ended."""
        return {
            RunState.RUNNING: self.running,
            RunState.SUCCEEDED: self.succeeded,
            RunState.FAILED: self.failed,
            RunState.CANCELLED: self.cancelled,
            RunState.UNKNOWN: self.unknown,
        }

    @property
    def closed_because(self) -> str:
        """`closed` as a clause, which is how a task's reason is written."""
        text = self.closed or ""
        return text[:1].lower() + text[1:].rstrip(".")


@model
class Run:
    metadata: Metadata
    spec: RunSpec
    status: RunStatus = field(default_factory=RunStatus)

    @property
    def finished(self) -> bool:
        return self.status.state.finished

    @property
    def as_owner(self) -> Owner:
        return Owner(kind=RUN, name=self.metadata.name, uid=self.metadata.uid)

    def version_name(self, version: int) -> str:
        return version_name(self.metadata.name, self.metadata.uid, version)

    @property
    def job_key(self) -> str:
        return object_key(self.metadata.namespace, self.spec.job)

    @property
    def order(self) -> tuple[datetime, str]:
        """Sorts a job's runs, oldest first."""
        return self.spec.due, self.metadata.name

    @property
    def overlap(self) -> str:
        """As a schedule's, or `wait`: an apply and a hook wait their turn behind any number."""
        trigger, schedule = self.spec.trigger, self.spec.template.schedule
        if trigger in (Trigger.APPLY, Trigger.HOOK):
            return "wait"
        return schedule.overlap if schedule and trigger is not Trigger.ONE_OFF else "allow"

    @property
    def failed_task(self) -> str | None:
        """The task whose output best explains a bad end."""
        return next((each.task for each in self.status.failures if each.task), None)
