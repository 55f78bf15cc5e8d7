"""A deployment: one attempt to bring every slot of a service to a version."""

from datetime import datetime, timedelta
from enum import StrEnum

from covey.schemas.base import model
from covey.schemas.objects.metadata import Metadata, object_key
from covey.schemas.objects.service import version_name
from covey.schemas.units import Duration


class DeploymentState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    BLOCKED = "blocked"
    SUCCESSFUL = "successful"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def finished(self) -> bool:
        return self is self.SUCCESSFUL or self.given_up

    @property
    def given_up(self) -> bool:
        return self in (self.FAILED, self.CANCELLED)


@model
class RolloutId:
    """Names a multi-region rollout. Every region ends on the highest."""

    counter: int
    origin: str
    nonce: str
    """Tells apart two that a rewound store gave the same counter."""

    @property
    def order(self) -> tuple[int, str, str]:
        return self.counter, self.origin, self.nonce


@model
class Takeover:
    """A multi-region rollout found a service of this region's own. A rollback gives it back."""

    replicas: int | None = None
    version: int | None = None
    """What to give back if it has no good version."""
    labels: dict[str, str] | None = None


@model
class RolloutActionRequest:
    verb: str
    by: str
    at: datetime


@model
class DeploymentSpec:
    service: str
    version: int
    """For a pending deployment, the one that it expects to make."""
    rollout: RolloutId | None = None
    takeover: Takeover | None = None
    bake: Duration = timedelta()
    last_good: int | None = None
    """The newest version that had been deployed successfully when this one began."""
    rollback_to: int | None = None
    """The earlier version whose spec this one restores."""
    new_secrets: bool = False
    """The restored spec has not run with these secrets. Only such a rollback is rolled back."""
    automatic: bool = False
    """It is the rollback of a failed or aborted deployment, and not an operator's undo."""
    canaries: int = 0
    """Zero, whatever the spec asks for, if no task of a good version is to be replaced."""
    gated: bool = False
    """No task of its version starts until the status says `cleared`."""
    awaits: tuple[str, ...] = ()
    """Its dependencies in the same apply. It waits for their outcome, and fails with them."""
    hook: str | None = None
    """The name of the run of `update.before`, if this deployment has one."""
    paused: bool = False
    resumed_at: datetime | None = None
    promoted: bool = False
    """Like `aborted`, an operator's request. The status says when it has taken effect."""
    aborted: bool = False
    requests: tuple[RolloutActionRequest, ...] = ()
    """Who paused, resumed, promoted or aborted it through this region's API, oldest first."""


@model
class RegionState:
    name: str
    state: DeploymentState


@model
class DeploymentStatus:
    state: DeploymentState
    reason: str = ""
    regions: tuple[RegionState, ...] = ()
    started_at: datetime | None = None
    progress: int = 0
    """The most slots that have been ready on this version at once."""
    progress_at: datetime
    """When `progress` last rose. The deadline runs from here."""
    awaiting_promotion: bool = False
    """The canaries are healthy. The deadline does not run meanwhile, nor while it is paused."""
    awaiting_promotion_of: str | None = None
    """It cannot start until the canaries of this service, which it depends on, are promoted."""
    awaiting_node: bool = False
    """No node that a global service is meant for takes tasks. The deadline does not run."""
    cleared: bool = False
    """What it was gated on is done: its dependencies, any earlier hook, and its own hook."""
    promoted: bool = False
    untried: bool = False
    """It succeeded with no task to run, so its version does not count as a good one."""
    rolled_back_by: str | None = None
    """The deployment that restores the last good spec."""
    withdrawn: bool = False
    """The service is removed in place of a rollback, since the rollout had added this region."""
    failed_task: str | None = None
    stderr: str | None = None
    """Never written, since output may hold secrets. Stores of format 1 can have it."""
    finished_at: datetime | None = None


@model
class Deployment:
    metadata: Metadata
    spec: DeploymentSpec
    status: DeploymentStatus

    @property
    def proved(self) -> bool:
        """Whether it has shown its version to be a good one."""
        return self.status.state is DeploymentState.SUCCESSFUL and not self.status.untried

    @property
    def first(self) -> bool:
        """Whether no version had been deployed successfully when it began."""
        return self.spec.last_good is None

    @property
    def held(self) -> bool:
        """Whether its version may not run: not yet, or never if the deployment has ended."""
        return self.spec.gated and not self.status.cleared

    @property
    def service_key(self) -> str:
        return object_key(self.metadata.namespace, self.spec.service)

    @property
    def version_key(self) -> str:
        name = version_name(self.spec.service, self.metadata.owner_uid, self.spec.version)
        return object_key(self.metadata.namespace, name)
