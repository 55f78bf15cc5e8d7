"""The HTTP API's requests and answers, where they are not manifests or stored objects."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from .base import model
from .deployment import Deployment
from .finding import Finding
from .kinds import Kind
from .node import Availability, Node
from .problems import Problem
from .service import Service, ServiceStatus
from .task import Task
from .units import Duration

PLURALS: dict[Kind, str] = {
    Service: "services",
    Task: "tasks",
    Node: "nodes",
    Deployment: "deployments",
}
"""The kinds that the API serves, and what a URL calls them."""

MAX_WAIT_SECONDS = 60


def is_namespaced(kind: Kind) -> bool:
    return kind is not Node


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
    name: str
    namespace: str
    uid: str
    outcome: Outcome
    generation: int
    version: int
    deployment: str | None = None
    """The deployment to wait for: one that this apply began, or one that is still under way."""
    retrying: bool = False
    """Slots that had given up start afresh."""


@model
class ApplyAnswer:
    items: tuple[Applied, ...]


@model
class ScaleRequest:
    replicas: Annotated[int, Field(strict=True)]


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


@model
class RegionStatus:
    region: str
    healthy: bool
    """Every one of `items` is healthy, and every controller has a leader."""
    controllers: tuple[ControllerStatus, ...]
    items: tuple[Service, ...]


@model
class Explanation:
    name: str
    namespace: str
    status: ServiceStatus
    controllers: tuple[ControllerStatus, ...]
    findings: tuple[Finding, ...]
    """Empty when nothing is wrong."""
