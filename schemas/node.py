"""A machine that runs tasks."""

from dataclasses import field
from datetime import datetime
from enum import StrEnum

from .base import model
from .metadata import Metadata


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


@model
class NodeStatus:
    state: NodeState = NodeState.DOWN
    since: datetime | None = None
    """When `state` last changed."""
    last_heard: datetime | None = None
    """When a node that is down went silent."""
    address: str = ""
    capacity: Capacity = field(default_factory=Capacity)
    arch: str = ""
    os: str = ""
    drivers: tuple[str, ...] = ()
    allows: tuple[str, ...] = ()
    """The permissions that its agent grants to tasks."""
    enforces_limits: bool = False
    """Whether `limits` hold for processes. They always do for containers."""
    public_key: str = ""
    """Pinned when the node first joins."""


@model
class Node:
    metadata: Metadata
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def open(self) -> bool:
        """Whether it takes new tasks."""
        return (
            self.status.state is NodeState.READY and self.spec.availability is Availability.ACTIVE
        )


@model
class RemovedNode:
    """Keeps a deleted node's agent out. Its name is that agent's public key."""

    metadata: Metadata
