"""The HTTP API's requests and answers, where they are not manifests or stored objects."""

from collections.abc import Iterable, Set
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import Field

from covey.schemas.api.findings import Alarm, Finding
from covey.schemas.api.job_reports import JobReport
from covey.schemas.api.stacks import StackChanges
from covey.schemas.base import model
from covey.schemas.manifest.diff import Effect
from covey.schemas.manifest.problems import Problem
from covey.schemas.manifest.volume_changes import VolumeChanges
from covey.schemas.objects.deployment import DeploymentState, RolloutActionRequest, RolloutId
from covey.schemas.objects.kind_info import Resource
from covey.schemas.objects.node import Availability
from covey.schemas.objects.region import Region
from covey.schemas.objects.run import RunState, RunStatus
from covey.schemas.objects.service import Service, ServiceStatus
from covey.schemas.objects.stack import Stack
from covey.schemas.units import Duration

T = TypeVar("T")

MAX_WAIT_SECONDS = 60

KindName = Annotated[str, Field(exclude_if=lambda kind: kind == "Service")]
"""Left out of the JSON for a Service."""
ServiceNames = Annotated[tuple[str, ...], Field(exclude_if=lambda names: not names)]
OfStack = Annotated[StackChanges | None, Field(exclude_if=lambda stack: stack is None)]
"""Only if the request named a stack."""


@model
class ObjectList(Generic[T]):
    items: list[T]
    continue_: Annotated[str | None, Field(alias="continue")] = None
    """Where the next page starts, if there is one."""
    position: str | None = None
    """Where `/v1/events` goes on from, for the kinds that it reports."""


@model
class ServedColumn:
    heading: str
    path: str
    wide: bool
    age: bool


@model
class ServedKind:
    kind: str
    plural: str
    short_names: tuple[str, ...]
    namespaced: bool
    columns: tuple[ServedColumn, ...]


@model
class ServedKinds:
    items: tuple[ServedKind, ...]

    @classmethod
    def of(cls, resources: Iterable[Resource]) -> Self:
        items = (
            ServedKind(
                kind=each.model.__name__,
                plural=each.plural,
                short_names=each.short_names,
                namespaced=each.namespaced,
                columns=tuple(ServedColumn(**column._asdict()) for column in each.columns),
            )
            for each in resources
        )
        return cls(items=tuple(items))


@model
class Failure:
    code: str
    """For programs, such as `not-found`."""
    message: str
    problems: tuple[Problem, ...] = ()
    """For a request that is not valid, each thing that is wrong with it."""


@model
class ErrorAnswer:
    error: Failure


class Outcome(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    UNCHANGED = "unchanged"


@model
class Applied:
    kind: KindName = "Service"
    name: str
    namespace: str
    uid: str
    outcome: Outcome
    generation: int
    version: int
    """0 for a kind that has no versions."""
    deployment: str | None = None
    """The deployment to wait for: one that this apply began, or one that is still under way."""
    retrying: bool = False
    """Slots that had given up start afresh. For a job, the slots that had failed."""
    rollout: RolloutId | None = None
    """For a multi-region manifest, in place of `deployment`. If it is `unchanged`, this may have
    succeeded already. Where the service does not exist yet, `uid` is empty and `generation` 0."""
    volumes: VolumeChanges | None = None
    """Those that it makes, reuses or leaves behind in this region."""
    run: str | None = None
    """For a job, the run to wait for: one that this apply started, one that is still under way,
    or one whose outcome is unknown."""
    paused: bool = False
    """For a job: its schedule stays paused."""
    redeploys: ServiceNames = ()
    """For a secret or config, the services outside this apply that now take its new value."""


@model
class ApplyAnswer:
    items: tuple[Applied, ...]
    stack: OfStack = None


@model
class ScaleRequest:
    replicas: Annotated[int, Field(strict=True)]


@model
class UndoRequest:
    to: Annotated[int, Field(strict=True, ge=1)] | None = None
    """Left out, the last successful version that had another spec."""


@model
class SpecChange:
    path: str
    old: Any
    new: Any
    """Both are null where the field is left out."""
    effect: Effect


@model
class VersionRecord:
    version: int
    created_at: datetime | None
    deployment: str | None
    """Null once it has been collected, and then so are `state` and `rollbackTo`."""
    state: DeploymentState | None
    reason: str
    untried: bool = False
    """It succeeded with no task to run."""
    rollback_to: int | None
    restart: bool
    """Whether `rollout restart` made it."""
    compared_with: int | None
    """The version before it, of those that are kept. `changes` lead from there."""
    changes: tuple[SpecChange, ...]
    changed_by: str | None = None
    """The token that asked for it. Null if Covey made it by itself, as for a rollback."""
    requests: tuple[RolloutActionRequest, ...] = ()
    """Who paused, resumed, promoted or aborted its deployment."""
    images: dict[str, str] | None = None
    """The build that it runs of each image: `NAME@sha256:...`, or an id. Null until it has run."""
    hook: str | None = None
    """The run of its `update.before`."""
    hook_state: RunState | None = None
    """Null until that run is made, and once it has been collected."""


@model
class History:
    items: tuple[VersionRecord, ...]


@model
class LabelRequest:
    labels: dict[str, str | None]
    """Null removes a label. Those that are not named stay as they are."""


@model
class AvailabilityRequest:
    availability: Availability
    deadline: Duration | None = None
    """For a drain, from now. Left out, a new drain gets an hour and one under way keeps its own."""


@model
class Collected:
    tasks: int
    """How many were deleted while the request ran."""


@model
class JoinTokenAnswer:
    token: str


@model
class ControllerStatus:
    name: str
    has_leader: bool

    @classmethod
    def of(cls, names: Iterable[str], leaders: Set[str]) -> tuple[Self, ...]:
        return tuple(cls(name=name, has_leader=name in leaders) for name in names)


@model
class Leaders:
    leaders: tuple[str, ...]
    """The controllers that have a leader."""


@model
class RegionStatus:
    region: str
    healthy: bool
    """All `items` and `jobs` are healthy, each controller has a leader, and no alarm denies it."""
    controllers: tuple[ControllerStatus, ...]
    items: tuple[Service, ...]
    unreachable: tuple[Region, ...] = ()
    """Joined regions that do not answer. They have no bearing on `healthy`."""
    alarms: tuple[Alarm, ...] = ()
    jobs: tuple[JobReport, ...] = ()
    unpruned: tuple[Stack, ...] = ()
    """Stacks with members that have left their files. They have no bearing on `healthy`."""


@model
class Explained:
    """What every answer to "why" has."""

    name: str
    namespace: str
    controllers: tuple[ControllerStatus, ...]
    findings: tuple[Finding, ...]
    """Empty when nothing is wrong or under way."""
    alarms: tuple[Alarm, ...] = ()


@model
class Explanation(Explained):
    status: ServiceStatus


@model
class JobExplanation(Explained):
    status: JobReport


@model
class RunExplanation(Explained):
    job: str
    status: RunStatus


@model
class NodeInvitationAnswer:
    invitation: str
    """For `covey agent --join`. It holds credentials."""
