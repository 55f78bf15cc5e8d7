"""Answers to "why is this service, job or region not as it should be?"."""

from datetime import datetime
from enum import StrEnum

from covey.schemas.base import model


@model
class LastLines:
    """The end of a task's output. It is read from the task's node, and never stored."""

    stdout: str | None = None
    stderr: str | None = None
    check: str | None = None
    """What its check printed when it last missed, unless it has passed since."""
    sidecar: str | None = None
    """The sidecar or init step that wrote them, if it was one of those that failed."""
    init: bool = False
    """`sidecar` names an init step."""
    output_problem: str | None = None
    """A sentence on why they cannot be shown."""

    @staticmethod
    def collected(task: str) -> "LastLines":
        return LastLines(output_problem=f"The output of {task} is gone: the task was collected.")


@model
class TaskFailure:
    task: str
    node: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    reason: str


@model
class Finding(LastLines):
    slot: int | str | None = None
    """A number, a node if the mode is global, or None for the service or run as a whole."""
    text: str
    failures: tuple[TaskFailure, ...] = ()
    """The slot's recent ones, newest first."""
    task: str | None = None
    """The task that the last lines are from."""


class AlarmType(StrEnum):
    OTHER_STORE = "other-store"
    """Nodes run tasks that this store knows nothing of."""
    STRAY_AGENTS = "stray-agents"
    """Agents of another store are being refused, though this one has nodes of its own."""
    ALL_SILENT = "all-silent"
    CLONED = "cloned"
    DISK_FULL = "disk-full"
    UNREACHABLE = "unreachable"
    """Two ready nodes cannot reach each other over the mesh."""
    OFF_MESH = "off-mesh"
    """A node cannot join the mesh, which other machines are on or are meant to be on."""
    NO_MESH = "no-mesh"
    """A node cannot join the mesh, and no other machine is meant to be on it."""
    NETWORK_FAULT = "network-fault"
    """Something on a node certainly stops tasks' traffic, or their names."""
    NETWORK_WARNING = "network-warning"
    ADDRESS_RANGE = "address-range"
    """A node or a service has no address, because its range has run out."""


@model
class Alarm:
    """Something wrong with the region or a node, which services' health may not show."""

    type: AlarmType
    node: str | None = None
    message: str

    @property
    def unhealthy(self) -> bool:
        """Whether healthy services are no proof that the right tasks run and can be reached."""
        return self.type in (
            AlarmType.OTHER_STORE,
            AlarmType.CLONED,
            AlarmType.UNREACHABLE,
            AlarmType.OFF_MESH,
            AlarmType.NETWORK_FAULT,
            AlarmType.ADDRESS_RANGE,
        )
