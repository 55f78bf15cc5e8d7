"""What agents and the dispatcher say to each other. docs/architecture.md has the conversation.

Any message may be lost, repeated or overtaken, so each states a level and not an edge.
"""

from dataclasses import field
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from .base import model
from .execution import ExecQuery, ExecRefusal, ExecState
from .manifest import ServiceSpec
from .node import Capacity, Condition
from .task import Cause, Rejection, TaskState, VolumeHold


@model
class NodeInfo:
    address: str
    capacity: Capacity
    arch: str
    os: str
    drivers: tuple[str, ...]
    allows: tuple[str, ...] = ()
    driver_problems: dict[str, str] = field(default_factory=dict[str, str])
    enforces_limits: bool = False
    enforces_read_only: bool = False
    best_effort: bool = False
    prepares: bool = False
    """Its agent follows `Assignment.prepare`. One that awaits its upgrade does not."""
    labels: dict[str, str] = field(default_factory=dict[str, str])
    """Used when the node first joins. From then on its labels belong to the operator."""


@model
class Assignment:
    """One task as its node should see it. It stays in the set until the task is collected."""

    uid: str
    name: str
    namespace: str
    service: str
    slot: int | None = None
    epoch: int
    version: int
    spec_key: str
    """Names its spec, which is sent along unless the node has it."""
    ports: dict[str, int] = field(default_factory=dict[str, int])
    volumes: dict[str, VolumeHold] = field(default_factory=dict[str, VolumeHold])
    run: bool
    """False once the task is to stop, or never to start; and while it is only to be prepared."""
    prepare: bool = False
    """Do all that can be done short of starting it, and report `prepared` or a failure. Its slot's
    earlier task may still be running. It never stops a task that has started."""
    images: dict[str, str] | None = None
    """What its version's images are pinned to, in the form of `Report.images`."""
    awaits_images: bool = False
    """Its version has no pins yet: report what the images are, and start only once they come."""
    restarted: bool = False
    """It replaces a task that failed."""
    started_before: bool = False
    """The store saw it start. An agent with no record of it reports `orphaned`."""


@model
class Report:
    uid: str
    state: TaskState
    ready: bool = False
    prepared: bool = False
    reason: str = ""
    cause: Cause | None = None
    exit_code: int | None = None
    stderr: str | None = None
    pid: int | None = None
    version: int | None = None
    rejected: Rejection | None = None
    images: dict[str, str] | None = None
    """By each image as the manifest writes it: `NAME@sha256:...`, or the id if it has no digest."""


@model
class LogLine:
    stream: Literal["stdout", "stderr"]
    text: str
    at: datetime | None = None


@model
class LogQuery:
    uid: str
    cursor: str | None = None
    """From an earlier page. Without it, reading starts at the oldest line kept, or at `tail`."""
    tail: int | None = None
    since: datetime | None = None
    """Without a cursor, earlier lines are left out. `tail` then applies to the rest."""
    sidecar: str | None = None


@model
class LogPage:
    lines: tuple[LogLine, ...] = ()
    cursor: str | None = None
    more: bool = False
    """Whether more can be read at once."""
    error: str | None = None
    check_output: str | None = None
    """What the program's check said when it last missed, unless it has passed since."""


NodeQuery = LogQuery | ExecQuery
NodeAnswer = ExecState | ExecRefusal | LogPage
# Any object reads as a page, so that comes last.
OrderedNodeAnswer = Annotated[NodeAnswer, Field(union_mode="left_to_right")]


@model
class RelayedQuery:
    """From the API to the dispatcher. A page with an `error` answers any query that failed."""

    node: str
    query: NodeQuery


@model
class Join:
    type: Literal["join"] = "join"
    nonce: str
    secret: str
    info: NodeInfo


@model
class Sync:
    """The heartbeat. It carries every report that has not been acknowledged."""

    type: Literal["sync"] = "sync"
    session: str
    serial: int
    applied: int
    """The number of the last update that the agent took."""
    reports: tuple[Report, ...] = ()
    conditions: tuple[Condition, ...] = ()
    """All that the node has now."""
    more: bool = False
    """Further reports did not fit. A session gets no update until all have been heard once."""


@model
class Answer:
    type: Literal["log-reply"] = "log-reply"
    session: str
    request: str
    page: OrderedNodeAnswer


@model
class Welcome:
    type: Literal["welcome"] = "welcome"
    nonce: str
    session: str
    heartbeat: float
    """Seconds between heartbeats."""
    era: int | None = None
    """The store's, when the dispatcher began to lead."""


@model
class Refusal:
    type: Literal["refusal"] = "refusal"
    nonce: str
    reason: str
    removed: bool = False
    """The node was deleted, so its tasks are to stop."""


@model
class Rejoin:
    """The dispatcher has no session with the node, or not the one named."""

    type: Literal["rejoin"] = "rejoin"
    session: str | None = None


@model
class Heard:
    type: Literal["heard"] = "heard"
    session: str
    serial: int


@model
class Ping:
    """Asks for a heartbeat now."""

    type: Literal["ping"] = "ping"
    session: str


@model
class Update:
    """The difference from what the node has acknowledged. One is in flight at a time."""

    type: Literal["update"] = "update"
    session: str
    number: int
    assigned: tuple[Assignment, ...] = ()
    specs: dict[str, ServiceSpec] = field(default_factory=dict[str, ServiceSpec])
    """Those that none of the node's acknowledged tasks uses."""
    contents: dict[str, dict[str, str]] = field(default_factory=dict[str, dict[str, str]])
    """By spec key, the secrets and configs of tasks that are yet to run, each in base64."""
    removed: tuple[str, ...] = ()
    complete: bool
    """With this, the node has its whole set, and any other task there is no longer assigned."""


@model
class Question:
    type: Literal["log-request"] = "log-request"
    session: str
    request: str
    query: NodeQuery


Upward = Join | Sync | Answer
Downward = Welcome | Refusal | Rejoin | Heard | Ping | Update | Question
TaggedUpward = Annotated[Upward, Field(discriminator="type")]
TaggedDownward = Annotated[Downward, Field(discriminator="type")]
