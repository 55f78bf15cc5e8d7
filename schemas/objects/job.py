"""A job: work that runs to its end, on an apply, on a schedule or when asked."""

from dataclasses import field
from datetime import datetime

from covey.schemas.base import model
from covey.schemas.manifest.models.job import JobSpec
from covey.schemas.objects.metadata import Metadata, Owner
from covey.schemas.objects.run import RunState


@model
class JobControl:
    """What operators have asked for, beyond the spec."""

    version: int = 1
    """It rises with each change to the work, as opposed to when or how patiently it is done."""
    paused: bool = False
    since: datetime
    """When the schedule was last created, edited or resumed. Nothing fires for before then."""
    run: str | None = None
    """The run that the latest apply started or found."""


@model
class Cursor:
    """How far `cron` has come. It moves in the commit that creates a firing's run."""

    last: datetime | None = None
    next: datetime | None = None
    """None without a schedule, and while it is paused."""


@model
class RunSummary:
    name: str
    state: RunState
    due: datetime
    finished_at: datetime
    reason: str = ""


@model
class JobStatus:
    """One-offs count for nothing here."""

    active: int = 0
    """Runs that are pending or running."""
    last_run: RunSummary | None = None
    """The newest that has ended, and was not skipped."""
    last_success: RunSummary | None = None
    last_failure: RunSummary | None = None
    """The newest that is failed, unknown or missed."""
    outcomes: dict[str, int] = field(default_factory=dict[str, int])
    """How many runs have ended in each state, since the job was created."""


@model
class Job:
    metadata: Metadata
    spec: JobSpec
    control: JobControl
    cursor: Cursor = field(default_factory=Cursor)
    status: JobStatus = field(default_factory=JobStatus)

    @property
    def as_owner(self) -> Owner:
        return Owner(kind="Job", name=self.metadata.name, uid=self.metadata.uid)

    @property
    def healthy(self) -> bool:
        """False while its last run is failed, unknown or missed."""
        last = self.status.last_run
        return not (last and last.state.bad)
