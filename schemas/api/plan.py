"""What an apply would do to a service in one region."""

from datetime import datetime
from typing import Any

from covey.schemas.api.core import KindName, OfStack, Outcome, ServiceNames
from covey.schemas.base import model
from covey.schemas.manifest.diff import Effect
from covey.schemas.manifest.volume_changes import VolumeChanges
from covey.schemas.objects.task import Cause


@model
class Difference:
    path: str
    old: Any = None
    new: Any = None
    """Both as JSON data, and None where the field is left out."""
    effect: Effect


@model
class TaskCounts:
    """What the apply aims for, whether or not it would get that far."""

    start: int = 0
    stop: int = 0
    replace: int = 0
    in_place: int = 0
    leave: int = 0


@model
class Unfit:
    """Tasks that the scheduler would leave waiting, for one cause."""

    tasks: int
    cause: Cause
    reason: str


@model
class Stall:
    """Why the deployment would not reach its end."""

    reason: str
    rolls_back: bool = False


@model
class Plan:
    kind: KindName = "Service"
    """A job's `tasks.start` is the slots that would run now. Other kinds have only changes."""
    name: str
    namespace: str
    outcome: Outcome
    generation: int
    """As stored now; 0 if the service does not exist."""
    next_version: int | None = None
    retrying: bool = False
    """Slots that had given up would start afresh."""
    changes: tuple[Difference, ...] = ()
    tasks: TaskCounts
    volumes: VolumeChanges | None = None
    canaries: int = 0
    needs_promotion: bool = False
    deferred: int = 0
    """Of `tasks.leave`: a global service's outdated tasks on nodes that are cordoned or down."""
    desired: int
    reached: int
    """How many of the `desired` slots have a node and the newest version when the dry run ends."""
    unfit: tuple[Unfit, ...] = ()
    stall: Stall | None = None
    hurried: bool = False
    """To save time, the later part of the dry run moved more tasks at once than `parallelism`."""
    cut_short: bool = False
    """The dry run hit its limit, so the fit is known only as far as `reached`."""
    hook: tuple[str, ...] | None = None
    """The command of `update.before`, if it would run."""
    awaits: tuple[str, ...] = ()
    """The dependencies in the same apply, which it would wait for."""
    starts_run: bool = False
    """For a job: the apply would start a run."""
    firings: tuple[datetime, ...] = ()
    """For a job with a schedule that is not paused, the next three, in the schedule's zone."""
    redeploys: ServiceNames = ()
    """For a secret or config, the services outside this plan that would take its new value."""
    regions: "tuple[RegionPlan, ...]" = ()
    """For a multi-region manifest, every region in order. The rest is the answering region's."""

    @property
    def changes_anything(self) -> bool:
        elsewhere = any(
            row.loses_service or (row.forecast and row.forecast.changes_anything)
            for row in self.regions
        )
        return (
            self.outcome is not Outcome.UNCHANGED or self.retrying or self.starts_run or elsewhere
        )


@model
class RegionPlan:
    region: str
    forecast: Plan | None = None
    """The region's own plan."""
    problem: str | None = None
    """Why there is no plan: it refuses, or cannot be reached."""
    last_heard: datetime | None = None
    loses_service: bool = False
    """It is dropped from the list."""
    skipped: bool = False
    """It was not asked, so it has neither a plan nor a problem."""


@model
class PlanAnswer:
    items: tuple[Plan, ...]
    stack: OfStack = None

    @property
    def changes_anything(self) -> bool:
        stack = self.stack
        return bool(stack and (stack.changed or stack.pruned)) or any(
            each.changes_anything for each in self.items
        )
