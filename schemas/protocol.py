"""What agents and the dispatcher say to each other. See docs/internals/nodes.md.

Any message may be lost, repeated or overtaken, so each gives the present state and not a change.
"""

import base64
from dataclasses import field
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from covey.schemas.api.exec import ExecQuery, ExecRefusal, ExecState
from covey.schemas.api.network import NetworkQuery, NodeCheck
from covey.schemas.base import model
from covey.schemas.manifest.models.service import ServiceSpec
from covey.schemas.objects.network import NodeNetwork, TaskNetwork
from covey.schemas.objects.node import Capacity, Condition
from covey.schemas.objects.receipts import Ticket
from covey.schemas.objects.task import Cause, Rejection, TaskState, VolumeHold
from covey.schemas.objects.volume_inventory import Inventory, VolumeOrders, VolumeReport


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
    features: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict[str, str])
    """Used when the node first joins. From then on its labels belong to the operator."""


@model
class Assignment:
    """One task as its node should see it. It stays in the set until the task is collected."""

    uid: str
    name: str
    namespace: str
    service: str
    """The name of the task's owner."""
    owner_kind: str | None = None
    """None for a Service."""
    slot: int | None = None
    epoch: int
    version: int
    spec_key: str
    """Names its spec, which is sent along unless the node has it."""
    ports: dict[str, int] = field(default_factory=dict[str, int])
    exposed: tuple[str, ...] | None = None
    """The ports that an endpoint names, which are therefore on the node."""
    volumes: dict[str, VolumeHold] = field(default_factory=dict[str, VolumeHold])
    run: bool
    """False once the task is to stop, or never to start; and while it is only to be prepared."""
    prepare: bool = False
    """Do all that can be done short of starting it, and report `prepared` or a failure. Its slot's
    earlier task may still be running. It never stops a task that has started."""
    ceded_ports: tuple[int, ...] | None = None
    """The ports that it takes over from its predecessor on another node of the same machine."""
    images: dict[str, str] | None = None
    """What its version's images are pinned to, in the form of `Report.images`."""
    awaits_images: bool = False
    """Its version has no pins yet: report what the images are, and start only once they come."""
    restarted: bool = False
    """It replaces a task that failed."""
    started_before: bool = False
    """The store saw it start. An agent with no record of it reports `orphaned`."""
    orphaned: bool | None = None
    """The store counts it as ended, though it may still be running."""
    ticket: Ticket | None = None
    """For a run's task. `service` is then the run's name."""

    @property
    def wanted(self) -> bool:
        """Whether it is to run, now or later, and so needs its secrets and configs."""
        return self.run or self.prepare


@model
class Report:
    uid: str
    state: TaskState
    ready: bool = False
    prepared: bool = False
    reason: str = ""
    cause: Cause | None = None
    exit_code: int | None = None
    unstarted: bool = False
    """It has ended, and it is certain that none of its programs ever began."""
    pid: int | None = None
    version: int | None = None
    rejected: Rejection | None = None
    images: dict[str, str] | None = None
    """By each image as the manifest writes it: `NAME@sha256:...`, or the id if it has no digest."""
    network: TaskNetwork | None = None


@model
class RunReceipt:
    """A node's record of a run's task that it was told to start. It outlasts the task."""

    assignment: Assignment
    final: Report | None = None


@model
class LogLine:
    stream: Literal["stdout", "stderr"]
    text: str
    """Without its line ending, and with U+FFFD for what is not UTF-8."""
    at: datetime | None = None
    partial: bool = False
    """No newline follows. If the line goes on, it does so in this stream's next entry."""
    raw: str | None = None
    """In base64, the bytes before the newline, where they are not simply `text` in UTF-8."""

    @property
    def data(self) -> bytes:
        """What the task wrote, with its newline if it has one."""
        written = self.text.encode() if self.raw is None else base64.b64decode(self.raw)
        return written if self.partial else written + b"\n"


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
    """Whether more had been written when the first of these pages was asked for."""
    gap: str | None = None
    """Says that output is missing before this page's lines, and why."""
    error: str | None = None
    check_output: str | None = None
    """What the program's check printed when it last failed, unless it has passed since."""


NodeQuery = LogQuery | ExecQuery | NetworkQuery
NodeAnswer = ExecState | ExecRefusal | NodeCheck | LogPage
# Any object reads as a page, so that comes last.
OrderedNodeAnswer = Annotated[NodeAnswer, Field(union_mode="left_to_right")]


@model
class RelayedQuery:
    """From the API to the dispatcher. A page with an `error` answers any query that failed."""

    node: str
    query: NodeQuery


@model
class Claim:
    """What tells an agent from a clone of it, which has the same name and key."""

    place: str
    """Stands for the machine's boot and the agent's directory, as in `Tenure`."""
    tenure: str | None = None
    """From its latest welcome, like `session`. A process that has just started has neither."""
    session: str | None = None
    refused: bool = False
    """It has been told that another machine runs as this node."""


@model
class Join:
    type: Literal["join"] = "join"
    nonce: str
    secret: str
    info: NodeInfo
    claim: Claim | None = None
    """None from an agent that awaits its upgrade, like `volumes`."""
    volumes: Inventory | None = None
    fence_times: dict[str, float] = field(default_factory=dict[str, float])
    """The last `Update.fence_times` that it was sent."""


@model
class Sync:
    """The heartbeat. It carries every report that has not been acknowledged."""

    type: Literal["sync"] = "sync"
    session: str
    serial: int
    nonce: str | None = None
    """A copy of a running machine has the same session and serial, but draws another nonce."""
    applied: int
    """The number of the last update that the agent took."""
    reports: tuple[Report, ...] = ()
    receipts: tuple[RunReceipt, ...] = ()
    """Those not yet acknowledged, if the welcome asked for them. `more` covers these too."""
    forgotten: int | None = None
    """With `receipts`: the highest epoch of any task whose receipt the node has dropped."""
    conditions: tuple[Condition, ...] = ()
    """Every condition that the node has now."""
    network: NodeNetwork | None = None
    """None from an agent that awaits its upgrade, which is sent no table."""
    table: int | None = None
    """The last revision of the network's table that the node has applied in this session."""
    more: bool = False
    """Further reports did not fit. A session gets no update until all have been heard once."""


@model
class Answer:
    """An agent's reply to a `NodeRequest`."""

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
    """The store's era when the dispatcher began to lead."""
    tenure: str | None = None
    wants_receipts: bool = False
    """The store may have forgotten runs that this node started."""


@model
class Refusal:
    type: Literal["refusal"] = "refusal"
    nonce: str
    reason: str
    removed: bool = False
    """The node was deleted, so its tasks are to stop."""
    cloned: bool = False
    """Another machine runs as this node, so this one's fenced tasks are to stop."""


@model
class Rejoin:
    """The dispatcher has no session with the node, or not the one named."""

    type: Literal["rejoin"] = "rejoin"
    session: str | None = None


@model
class HeartbeatAck:
    type: Literal["heard"] = "heard"
    session: str
    serial: int
    nonce: str | None = None
    settled: int | None = None
    """The revision of the network's table that every live node has applied."""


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
    """The specs that none of the node's acknowledged tasks uses."""
    contents: dict[str, dict[str, str]] = field(default_factory=dict[str, dict[str, str]])
    """By spec key, the secrets and configs of tasks that are yet to run, each in base64."""
    removed: tuple[str, ...] = ()
    fence_times: dict[str, float] | None = None
    """By owner key, the seconds that its longest lease takes to end, if that has changed. Each node
    keeps these, since a store that fails over can forget the version that granted one."""
    table: int | None = None
    """It starts a run's task, so the node must first have this revision of the network's table."""
    complete: bool
    """With this, the node has its whole set, and any other task there is no longer assigned."""


@model
class TablePart:
    """Part of a packed `TableChange`: every entry that has changed after `base`, as of `revision`.

    So it suits a node at any revision between the two. With a `base` of 0, it is the whole table.
    """

    type: Literal["table"] = "table"
    session: str
    base: int
    revision: int
    index: int
    count: int
    data: str


@model
class NodeRequest:
    """A query for logs, `exec` or a network check, which the dispatcher relays from the API."""

    type: Literal["log-request"] = "log-request"
    session: str
    request: str
    query: NodeQuery


Upward = Join | Sync | Answer | VolumeReport
SessionMessage = Welcome | Refusal | Rejoin | HeartbeatAck | Ping | Update | TablePart
Downward = SessionMessage | NodeRequest | VolumeOrders
TaggedUpward = Annotated[Upward, Field(discriminator="type")]
TaggedDownward = Annotated[Downward, Field(discriminator="type")]
