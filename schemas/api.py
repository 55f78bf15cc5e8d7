"""The HTTP API's requests and answers, where they are not manifests or stored objects."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from .base import model
from .deployment import Deployment
from .kinds import Kind
from .node import Node
from .problems import Problem
from .service import Service
from .task import Task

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
