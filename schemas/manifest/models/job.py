"""A job as users write it."""

from collections.abc import Collection, Iterator
from dataclasses import field, replace
from datetime import datetime, timedelta
from typing import Annotated, Literal, Self

from pydantic import Field

from covey.schemas.base import model
from covey.schemas.manifest.cron import check_cron, check_time_zone, firings
from covey.schemas.manifest.diff import BY_FIELD, NO_EFFECT, REPLACES
from covey.schemas.manifest.limits import MAX_HISTORY, MAX_REPLICAS, MAX_RETRIES
from covey.schemas.manifest.models.metadata import ManifestMetadata
from covey.schemas.manifest.models.policies import (
    Condition,
    Dependencies,
    DisconnectPolicy,
    PlacementRules,
)
from covey.schemas.manifest.models.service import Mode
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.manifest.rules import (
    Count,
    Name,
    PositiveDuration,
    Rule,
    Scope,
    Unambiguous,
    Violations,
    between,
    cross_check,
)

_Slots = Annotated[Count, between(1, MAX_REPLICAS)]


@model
class Schedule:
    cron: Annotated[str, Rule(check_cron), Unambiguous]
    """Minute, hour, day of the month, month and day of the week; or @daily and the like."""
    time_zone: Annotated[str, Rule(check_time_zone), Unambiguous] = "UTC"
    """The zone that the times are in, such as Europe/Berlin."""
    overlap: Annotated[Literal["skip", "queue", "replace", "allow"], Unambiguous] = "skip"
    """What a new run does while an earlier one has not ended."""
    late: Annotated[PositiveDuration, Unambiguous] = timedelta(hours=1)
    """After an outage, the newest firing still runs if it is no later than this."""

    def firings(self, after: datetime) -> Iterator[datetime]:
        return firings(self.cron, self.time_zone, after)


@model
class JobTask(TaskTemplate):
    """As a service's task. With `from`, only what differs from that service's."""

    def with_defaults(self, given: Collection[str]) -> Self:
        """The network's mode stays open, since the image may come from a service."""
        # A dataclass with slots is made anew, which a bare `super()` does not know.
        filled = super(JobTask, self).with_defaults(given)  # noqa: UP008
        return replace(filled, network=self.network)

    def is_whole(self, scope: Scope) -> bool:
        return not scope.is_given((*scope.path[:-1], "from"))


@model
class JobDisconnectPolicy(DisconnectPolicy):
    policy: Literal["replace", "wait", "fence"] = "wait"
    """wait for the node, give up on it at once, or fence so that no slot runs twice."""


@model
class JobSpec:
    """Changing a field that `REPLACES` is new work, which an apply runs."""

    from_: Annotated[Name | None, Field(alias="from")] = field(default=None, metadata=REPLACES)
    """A service whose last good task and placement to start from."""
    task: JobTask = field(default_factory=JobTask, metadata=BY_FIELD)
    """The main program, its sidecars, and what they share."""
    mode: Mode = field(default=Mode.REPLICATED, metadata=REPLACES)
    """replicated runs count tasks, and global one on each eligible node."""
    count: Annotated[_Slots | None, Unambiguous] = field(default=None, metadata=REPLACES)
    """How many slots, each of which runs to its end. By default 1. Not when global."""
    parallelism: _Slots | None = field(default=None, metadata=NO_EFFECT)
    """How many slots run at a time. By default all."""
    retries: Annotated[Count, between(0, MAX_RETRIES)] = field(default=0, metadata=NO_EFFECT)
    """More starts for a slot that has failed. With 0, a slot starts at most once."""
    timeout: PositiveDuration | None = field(default=None, metadata=NO_EFFECT)
    """How long one attempt may run. Its node then stops it."""
    deadline: PositiveDuration | None = field(default=None, metadata=NO_EFFECT)
    """How long a whole run may take, waiting included."""
    trigger: Literal["apply", "manual"] | None = field(default=None, metadata=NO_EFFECT)
    """Whether an apply starts a run. By default it does, unless there is a schedule."""
    schedule: Schedule | None = field(default=None, metadata=NO_EFFECT)
    """When to run by itself."""
    history: Annotated[Count, between(1, MAX_HISTORY)] = field(default=10, metadata=NO_EFFECT)
    """How many runs are kept. So are the last success and the last failure."""
    depends_on: Dependencies = field(default_factory=dict[str, Condition], metadata=NO_EFFECT)
    """What a run waits for: services that are started or ready, and jobs that have completed."""
    placement: PlacementRules = field(default_factory=PlacementRules, metadata=NO_EFFECT)
    """Which nodes run the tasks."""
    disconnect: JobDisconnectPolicy = field(
        default_factory=lambda: JobDisconnectPolicy().with_defaults(()), metadata=NO_EFFECT
    )
    """What happens to the tasks of a node that is down."""

    @property
    def runs_on_apply(self) -> bool:
        return self.trigger == "apply" or not (self.trigger or self.schedule)

    def with_defaults(self, given: Collection[str]) -> Self:
        return self if self.mode is Mode.GLOBAL else replace(self, count=self.count or 1)

    @cross_check
    def _global_has_no_count(self, scope: Scope) -> Violations:
        if self.mode is Mode.GLOBAL and self.count is not None:
            yield "count", "a global job runs once on each eligible node; leave this out"

    @cross_check
    def _takes_no_traffic(self, scope: Scope) -> Violations:
        task, message = self.task, "goes only with a service; a job's tasks get no traffic"
        for name, port in task.ports.items():
            if port.publish:
                yield ("task", "ports", name, "publish"), message
        if task.network.aliases:
            yield ("task", "network", "aliases"), message
        if task.network.allow_from is not None:
            yield ("task", "network", "allowFrom"), message

    @cross_check
    def _no_slot_volumes(self, scope: Scope) -> Violations:
        message = "a job's slots do not outlast a run, so have no volumes; add shared: true"
        for name, program in {None: self.task, **self.task.sidecars}.items():
            at = ("task", "sidecars", name) if name else ("task",)
            for index, volume in enumerate(program.volumes):
                if volume.slot_volume and not volume.host:
                    yield (*at, "volumes", index, "name"), message

    @cross_check
    def _only_what_can_be_laid_over(self, scope: Scope) -> Violations:
        task = self.task
        own = {"ports": task.ports, **task.checks, "network": task.network.mode}
        for name in filter(own.get, own) if self.from_ else ():
            yield ("task", name), "does not go with from; write the whole task instead"


@model
class JobManifest:
    api_version: Literal["covey/v1"] = "covey/v1"
    """The version of this format."""
    kind: Literal["Job"] = "Job"
    """What kind of object this is."""
    metadata: ManifestMetadata
    """The job's name and labels."""
    spec: JobSpec
    """What to run, where, and when."""
