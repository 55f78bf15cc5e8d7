"""A task: one run of its owner's template, on one node, in one slot."""

from dataclasses import field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Literal

from covey.schemas.base import model
from covey.schemas.objects.metadata import SERVICE, Metadata, object_key
from covey.schemas.objects.network import TaskNetwork
from covey.schemas.objects.service import version_name

DYNAMIC_PORTS = range(20000, 30000)
"""Kubernetes gives out NodePorts from 30000."""

Slot = int | str
"""A number for a replicated service, a node's name for a global one."""

_UNIX_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def epoch_at(time: datetime) -> int:
    """The least epoch of a task that is created then."""
    return (time - _UNIX_EPOCH) // _MICROSECOND


def time_of(epoch: int) -> datetime:
    return _UNIX_EPOCH + epoch * _MICROSECOND


class Desired(StrEnum):
    """What the orchestrator wants. It only moves forward, in this order."""

    STANDBY = "standby"
    RUNNING = "running"
    SHUTDOWN = "shutdown"
    REMOVE = "remove"


class TaskState(StrEnum):
    """What was observed. It only moves forward, and the last four are final."""

    PENDING = "pending"
    ASSIGNED = "assigned"
    STARTING = "starting"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    STOPPED = "stopped"
    ORPHANED = "orphaned"

    @property
    def step(self) -> int:
        return _STEPS[self]

    @property
    def finished(self) -> bool:
        return _STEPS[self] == _FINAL_STEP


_FINAL_STEP = 4
_STEPS = {state: min(step, _FINAL_STEP) for step, state in enumerate(TaskState)}
_WANTED = frozenset({Desired.STANDBY, Desired.RUNNING})


class Cause(StrEnum):
    """Why a task is pending or has failed, for programs. `reason` says it to people."""

    NO_NODE = "no-node"
    CONSTRAINT = "constraint"
    DRIVER = "driver"
    CPU = "cpu"
    MEMORY = "memory"
    DISK = "disk"
    PORT = "port"
    MAX_PER_NODE = "max-per-node"
    PREDECESSOR = "predecessor"
    PERMISSION = "permission"
    VOLUME = "volume"

    START = "start"
    EXIT = "exit"
    CHECK = "check"
    TIMEOUT = "timeout"
    PULL = "pull"
    OUT_OF_MEMORY = "out-of-memory"
    PORT_TAKEN = "port-taken"
    """Something outside Covey holds a dynamic port. That is not the service's failure."""
    FENCED = "fenced"
    """The node stopped it because its lease ran out."""
    NODE = "node"
    """A fault of the node, such as a full disk. That is not the service's failure either."""


@model
class Restarts:
    """A slot's record of failures, handed from each task to its replacement."""

    attempts: int = 0
    """How much of `restart.attempts` this version has spent."""
    recent: tuple[datetime, ...] | None = None
    """With `restart.window`, the times of the attempts that may still count."""
    streak: int = 0
    """Restarts since the last stable run. Each doubles the delay."""
    failed_on: tuple[str, ...] = ()
    """Nodes to avoid if there is a choice, the latest last."""
    last_failure: str = ""


@model
class Attempt:
    """What a run's task knows of the earlier tasks in its slot."""

    job: str
    """The name of the job or service that it acts for."""
    starts: int = 0
    """How many of them started, or may have."""
    false_starts: int = 0
    """How many failed before anything started. These spend none of `retries`."""
    unsure: bool = False
    """One of them was lost, and may have done the work."""
    recovered: bool = False
    """The store lost this task, and it was rebuilt from its node's receipt."""
    cut_short: Literal["failed", "cancelled", "unknown", "replaced"] | None = None
    """It was retired before it had ended. Its slot counts as this, unless its node knows better."""


@model
class TaskSpec:
    service: str
    """The name of its owner, which need not be a Service. `metadata.owner` has the kind."""
    slot: int | None = None
    node: str | None = None
    """The only node that a global service's task may run on."""
    epoch: int
    version: int
    desired: Desired
    surge: bool = False
    replaces: str | None = None
    """The uid of the task that it is staged behind. Until that one is retired, it stays at
    standby: it is placed and prepared, but does not start."""
    paced: bool = False
    """Counts against `update.parallelism` until it has been ready for `minHealthy`."""
    edited_at: datetime | None = None
    """When it was moved to this version in place."""
    updated_at: datetime | None = None
    """When it finished its slot's update, if that has a `delay`."""
    not_before: datetime | None = None
    restarts: Restarts | None = None
    gave_up: bool = False
    """The restart policy allows no replacement, so the slot stays empty."""
    retries: int | None = None
    """The service's `rollout.retries` when it gave up."""
    spent: int | None = None
    """The newest good version that has run to its end in this slot, and was not to restart.
    An automatic rollback does not run that version, or an earlier one, here again."""
    surplus_since: datetime | None = None
    """When a scale-down left it running, to stand in for a lower slot that was not ready."""
    attempt: Attempt | None = None
    """Only for a run's task."""
    rechecks: bool = False
    """Its predecessor was lost, and so may its dependencies be. Their nodes are asked first."""
    retired_at: datetime | None = None
    retired_because: str | None = None


class Sharing(StrEnum):
    """The part that one directory plays in a shared volume."""

    HOME = "home"
    """All replicated services and jobs use it, and so do the global ones on its node."""
    NODE = "node"
    """Only the global ones on its node use it."""


@model
class VolumeHold:
    uid: str
    """The Volume's, which is also its directory's name on the node."""
    used: bool = False
    """An earlier task has run on it, so a node that lacks it has lost data."""
    shared: Sharing | None = None
    """None for the slot's own."""


@model
class Placement:
    """What the task holds on its node, until its exit is observed."""

    node: str
    ports: dict[str, int] = field(default_factory=dict[str, int])
    udp: tuple[str, ...] = ()
    """Which of `ports` are UDP."""
    addresses: dict[str, str] | None = None
    """The `address` of each port that has one in the manifest."""
    network: str = "host"
    cpu: float = 0
    memory: int = 0
    disk: int = 0
    volumes: dict[str, VolumeHold] = field(default_factory=dict[str, VolumeHold])
    at: datetime

    def host_ports(self) -> list[tuple[int, str]]:
        return [(port, "udp" if name in self.udp else "tcp") for name, port in self.ports.items()]


@model
class Rejection:
    """An edit in place that the task could not take. It runs on as it was."""

    version: int
    reason: str


@model
class TaskStatus:
    state: TaskState = TaskState.PENDING
    ready: bool = False
    prepared: bool = False
    """For a staged task: its node has its images, and sees nothing to keep it from starting."""
    lost: bool = False
    presumed_ready: bool = False
    """It was ready when all nodes went silent together, so discovery still lists it."""
    reason: str = ""
    cause: Cause | None = None
    closest_node: str | None = None
    """For a task that fits nowhere: the node whose free resources `reason` quotes."""
    exit_code: int | None = None
    """128 plus the signal's number, if a signal ended it."""
    unstarted: bool = False
    """It has ended, and its node is certain that none of its programs ever began."""
    stderr: str | None = None
    """Never written, since output may hold secrets. Stores of format 1 can have it."""
    pid: int | None = None
    version: int | None = None
    """The version that the node has put into effect."""
    version_at: datetime | None = None
    """When that last changed in place."""
    rejected: Rejection | None = None
    images: dict[str, str] | None = None
    """What each image of the manifest turned out to be: `NAME@sha256:...`, or else its id."""
    network: TaskNetwork | None = None
    """None for a running task that an earlier release started. Its replacement joins."""
    started_at: datetime | None = None
    ready_at: datetime | None = None
    """The start of the latest stretch of readiness."""
    unready_at: datetime | None = None
    """The end of that stretch, once it has ended."""
    confirmed_at: datetime | None = None
    """For a surge or paced task: when its node, after `minHealthy`, still said it was ready."""
    lost_at: datetime | None = None
    finished_at: datetime | None = None


@model
class Task:
    metadata: Metadata
    spec: TaskSpec
    placement: Placement | None = None
    status: TaskStatus = field(default_factory=TaskStatus)

    @property
    def wanted(self) -> bool:
        return self.spec.desired in _WANTED

    @property
    def finished(self) -> bool:
        return _STEPS[self.status.state] == _FINAL_STEP

    @property
    def serving(self) -> bool:
        """Whether it counts as ready: wanted, passing its check, on a node that is heard from."""
        return self.status.ready and not self.status.lost and self.spec.desired in _WANTED

    @property
    def staged(self) -> bool:
        """Whether it is to be placed and prepared, but not yet started."""
        return self.spec.replaces is not None and self.spec.desired is Desired.STANDBY

    @property
    def rejection(self) -> Rejection | None:
        """Why it could not take the version that it was last moved to in place."""
        rejected = self.status.rejected
        return rejected if rejected and rejected.version == self.spec.version else None

    @property
    def slot(self) -> Slot:
        return self.spec.slot or self.spec.node or 0

    @property
    def node(self) -> str | None:
        return self.placement.node if self.placement else None

    @property
    def owner_key(self) -> str:
        """With `slot`, it names the task's slot. Owners of different kinds never share one."""
        metadata, owner = self.metadata, self.metadata.owner
        if owner and owner.kind != SERVICE:
            return metadata.owner_key
        return object_key(metadata.namespace, self.spec.service)  # Every index of tasks asks.

    @property
    def service_key(self) -> str | None:
        """The key of the Service that it belongs to. None if its owner is of another kind."""
        owner = self.metadata.owner
        if owner and owner.kind != SERVICE:
            return None
        return object_key(self.metadata.namespace, self.spec.service)

    @property
    def version_key(self) -> str:
        name = version_name(self.spec.service, self.metadata.owner_uid, self.spec.version)
        return object_key(self.metadata.namespace, name)
