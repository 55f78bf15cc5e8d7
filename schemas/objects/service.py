"""A stored service, and the immutable versions that its tasks point at."""

from dataclasses import field
from datetime import datetime
from enum import StrEnum

from covey.schemas.base import model
from covey.schemas.manifest.models.service import ServiceSpec
from covey.schemas.objects.metadata import SERVICE, Metadata, Owner, object_key


class Health(StrEnum):
    HEALTHY = "healthy"
    PROGRESSING = "progressing"
    DEGRADED = "degraded"
    DOWN = "down"
    UNKNOWN = "unknown"


@model
class Rollout:
    """The service's target version and deployment. It changes in one commit with the spec."""

    version: int
    deployment: str
    """The name of the newest deployment."""
    retries: int = 0
    """Raised by an apply that finds slots which have given up. They then start afresh."""
    region: str | None = None
    """This region's name, while the service is a multi-region one."""
    counter: int = 0
    """Of the latest multi-region rollout that has started here."""


@model
class RestartsCounted:
    """How far the status controller has counted, so that no restart counts twice."""

    until: datetime | None = None
    attempts: int = 0
    """The restart attempts that the wanted tasks had spent between them."""


@model
class GaveUp:
    """A slot that stays empty until the manifest is applied again, with its last task."""

    slot: int | str
    task: str
    node: str | None = None
    reason: str
    """How the task ended."""


@model
class ServiceStatus:
    """Every count but `restarts` is of slots, so two tasks in one slot count once."""

    health: Health = Health.UNKNOWN
    desired: int = 0
    running: int = 0
    ready: int = 0
    up_to_date: int = 0
    pending: int = 0
    lost: int = 0
    contested: int = 0
    """Slots where a lost task may be running beside its replacement."""
    reason: str = ""
    since: datetime | None = None
    """When `health` last changed."""
    version: int = 0
    observed_generation: int = 0
    crash_looping: int = 0
    """Slots that have failed twice in a row or more, and have had no stable run since."""
    restarts: int = 0
    """Tasks that ended by themselves and were replaced, since the service was created."""
    restarts_counted: RestartsCounted | None = None
    gave_up: GaveUp | None = None
    """The lowest such slot. While there is one, the service cannot become healthy."""


@model
class Service:
    metadata: Metadata
    spec: ServiceSpec
    rollout: Rollout
    status: ServiceStatus = field(default_factory=ServiceStatus)

    @property
    def as_owner(self) -> Owner:
        return Owner(kind=SERVICE, name=self.metadata.name, uid=self.metadata.uid)

    @property
    def deployment_key(self) -> str:
        return object_key(self.metadata.namespace, self.rollout.deployment)

    def version_key(self, version: int) -> str:
        name = version_name(self.metadata.name, self.metadata.uid, version)
        return object_key(self.metadata.namespace, name)


@model
class ServiceVersion:
    """What tasks are made from: a spec without `replicas`. Its number is `metadata.generation`.

    Despite the name, an owner of any kind keeps its tasks' spec in one.
    """

    metadata: Metadata
    spec: ServiceSpec
    restarted_in: int | None = None
    """The version that the latest `rollout restart` made. A task from before it is replaced."""
    contents: dict[str, str] = field(default_factory=dict[str, str])
    """The revision of each secret and config that it uses, by `secret/NAME` or `config/NAME`."""
    passed_over: dict[str, str] = field(default_factory=dict[str, str])
    """Newer revisions that it was rolled back from, and which only an operator deploys again."""


@model
class ImagePinsSpec:
    images: dict[str, str]
    """By each image as the manifest writes it: `NAME@sha256:...`, or the id if it has no digest."""


@model
class ImagePins:
    """The builds that a version runs. It has the version's name and owner, and never changes."""

    metadata: Metadata
    spec: ImagePinsSpec


def version_name(owner: str, owner_uid: str, version: int) -> str:
    # The uid tells apart owners of one name: of two kinds, or a new one and a deleted one.
    return f"{owner}-{owner_uid[:8]}-v{version}"
