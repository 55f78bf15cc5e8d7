"""A machine that runs tasks."""

from dataclasses import field
from datetime import datetime
from enum import StrEnum

from covey.schemas.base import model
from covey.schemas.objects.metadata import Metadata
from covey.schemas.objects.network import Backend, NodeNetwork


class Availability(StrEnum):
    ACTIVE = "active"
    CORDONED = "cordoned"
    DRAINING = "draining"


class NodeState(StrEnum):
    READY = "ready"
    DOWN = "down"


@model
class Capacity:
    cpu: float = 0
    """In cores."""
    memory: int = 0
    """In bytes, like `disk`."""
    disk: int = 0


@model
class NodeSpec:
    availability: Availability = Availability.ACTIVE
    drain_by: datetime | None = None
    """When a drain stops waiting for replacements, and stops whatever is left."""


class ConditionType(StrEnum):
    DISK_FULL = "disk-full"
    """The node takes no new tasks, and goes on managing those that it has."""
    CLONED = "cloned"
    """A second machine with this node's identity is being refused."""


@model
class Condition:
    """A problem on a node that is still sending heartbeats."""

    type: ConditionType
    message: str
    """A sentence that says what is wrong and what to do."""


@model
class Tenure:
    """Which agent process holds the node's identity. It outlasts that agent's reconnections."""

    id: str
    place: str
    """Identifies the machine's current boot and the directory that the agent runs in."""


@model
class NodeStatus:
    state: NodeState = NodeState.DOWN
    since: datetime | None = None
    """When `state` last changed."""
    last_heard: datetime | None = None
    """For a node that is down, when it was last heard from."""
    presumed_up: bool = False
    """It is down, but no other node has been heard steadily either, so the control plane may be
    the one that is cut off. Its tasks keep their addresses, and are not replaced."""
    address: str = ""
    capacity: Capacity = field(default_factory=Capacity)
    arch: str = ""
    os: str = ""
    drivers: tuple[str, ...] = ()
    allows: tuple[str, ...] = ()
    """What its agent grants to tasks: `PERMISSION`, or `PERMISSION:NAMESPACE` for one namespace."""
    driver_problems: dict[str, str] = field(default_factory=dict[str, str])
    """By driver, a sentence on why the node lacks one that it could have had, and what to do."""
    enforces_limits: bool = False
    """Whether `limits` hold for processes. They always do for containers."""
    enforces_read_only: bool = False
    """The same for a volume's `readOnly`."""
    best_effort: bool = False
    """It runs a process without what it cannot enforce, with a warning. Only `covey dev` does."""
    features: tuple[str, ...] = ()
    """What its agent supports that an earlier release's does not: `jobs` and `init`."""
    conditions: tuple[Condition, ...] = ()
    network: NodeNetwork | None = None
    """None while its agent awaits its upgrade."""
    public_key: str = ""
    """Pinned when the node first joins."""
    tenure: Tenure | None = None
    earlier_leases: dict[str, datetime] = field(default_factory=dict[str, datetime])
    """By uid, the fenced tasks that an earlier agent may be running elsewhere, and until when."""


@model
class Node:
    metadata: Metadata
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def open(self) -> bool:
        """Whether it takes new tasks."""
        status = self.status
        active = status.state is NodeState.READY and self.spec.availability is Availability.ACTIVE
        return active and not (status.conditions and self.disk_full)

    @property
    def live(self) -> bool:
        """Whether it is ready, or presumed to be up."""
        return self.status.state is NodeState.READY or self.status.presumed_up

    @property
    def on_mesh(self) -> bool:
        """Whether its agent last said so."""
        return self.status.network is not None and self.status.network.backend is Backend.MESH

    @property
    def disk_full(self) -> bool:
        return any(each.type is ConditionType.DISK_FULL for each in self.status.conditions)


@model
class RemovedNode:
    """Keeps a deleted node's agent from joining again. Its name is that agent's public key."""

    metadata: Metadata
