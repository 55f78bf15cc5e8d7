"""The `Driver` protocol, and the types that pass between the supervisor and a driver."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from covey.agent.network.base import NetworkSetup
from covey.schemas.errors import CoveyError
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.models.task import Stop
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.task import Cause
from covey.schemas.protocol import LogPage, LogQuery

CONTAINER_TASK_DIR = "/covey/task"
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

Connect = Callable[[str, str, int | None], Awaitable[None]]
"""Joins a task's container to the network, given the task's uid, the container and its pid."""


class DriverUnavailable(CoveyError):
    """The driver cannot act now. That says nothing about the task."""


class Unstartable(CoveyError):
    def __init__(self, reason: str, cause: Cause = Cause.START) -> None:
        super().__init__(reason)
        self.cause = cause


@dataclass(frozen=True, slots=True, kw_only=True)
class Mount:
    """An existing file or directory on the node. A process gets a link to it, not a mount."""

    source: Path
    target: str
    read_only: bool = False
    own: bool = True
    """Covey made the source, so it is given to the program's user. A host path is not."""
    first: bool = True
    """No earlier program of the task has this volume, so none can be using it yet."""
    shared: bool = False
    """Other tasks may be running on this volume, so it is never `first`."""
    sub_path: str | None = None
    """The directory inside the source that is to be mounted in its place."""
    unpacked: bool = False
    """The source is a secret's or a config's directory, which the image adds nothing to."""
    owner: tuple[int, int] | None = None
    """The user and group that a secret or config is given to, in place of the program's."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Published:
    host: int
    container: int
    protocol: str
    address: str
    """An IP address that the manifest chose, or else the node's, which may be a host name."""
    chosen: bool = False
    outbound: str | None = None
    """The address from which the node reaches NATS, used if its name resolves to loopback."""
    private: bool = False
    """It is bound on loopback, and only for the task's checks."""


class Size(NamedTuple):
    rows: int
    columns: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch:
    """One program with its templates filled in. The driver adds its own base environment."""

    uid: str
    """The task's uid, or `TASK.SIDECAR` for a sidecar."""
    command: tuple[str, ...]
    env: dict[str, str] = field(repr=False)
    """It may hold secrets, so it is written to no log and no lasting file."""
    directory: Path
    """Shared by the task's programs. A container has it at `CONTAINER_TASK_DIR`."""
    stop: Stop
    leased: bool
    """The program starts, and keeps running, only under a lease from `Driver.renew`."""
    program: Program = field(default_factory=Program)
    """Gives the image, user, limits and the like. The command, env and files above override it."""
    name: str = ""
    """A readable name, such as `web-1-abc12`."""
    namespace: str = DEFAULT_NAMESPACE
    hostname: str | None = None
    labels: dict[str, str] = field(default_factory=dict[str, str])
    """What a container is labelled with, for log shippers and the like."""
    mounts: tuple[Mount, ...] = ()
    network: Literal["host", "bridge"] = "host"
    sysctls: dict[str, str] = field(default_factory=dict[str, str])
    ports: tuple[Published, ...] = ()
    """What a bridge network publishes."""
    beside: str | None = None
    """The uid of the running container whose bridge network this one shares."""
    setup: NetworkSetup | None = None
    """Without one, a container is on the Engine's default bridge."""
    registry_login: bytes | None = field(default=None, repr=False)
    """`USER:PASSWORD`."""
    pinned_image: str | None = None
    """The build to run in place of `program.image`, as `Driver.preflight` names builds."""
    interactive: bool = False
    """Its streams are kept for `Driver.console`, and not logged. Its stop signal is SIGHUP."""
    terminal: Size | None = None
    """For an interactive program, the first size of its terminal, if it has one."""

    @property
    def joins(self) -> bool:
        """Whether it is a container that is to be connected to the network."""
        return bool(self.setup) and self.network == "bridge" and not self.beside

    @property
    def engine_network(self) -> str | None:
        """The Engine's network that the container is created on, if it joins through one."""
        return self.setup.engine_network if self.setup and self.joins else None

    @property
    def check_programs(self) -> list[str]:
        """The checks' programs that are on the PATH. The task may yet create one with a path."""
        commands = (check.command for check in self.program.checks.values())
        return [command[0] for command in commands if command and "/" not in command[0]]


class End(StrEnum):
    UNSTARTABLE = "unstartable"
    EXITED = "exited"
    STOPPED = "stopped"
    ORPHANED = "orphaned"
    FENCED = "fenced"


@dataclass(frozen=True, slots=True, kw_only=True)
class Observation:
    pid: int | None = None
    started: float = 0
    """On the monotonic clock."""
    end: End | None = None
    """Set from when the task begins to end."""
    gone: bool = False
    """No process of the program is left, and the other fields are final."""
    exit_code: int | None = None
    reason: str = ""
    lasted: float = 0
    cause: Cause | None = None
    """Set for a failed pull, an out-of-memory kill, and a fault of the node."""
    image: str | None = None
    """The build that a container runs, as `Driver.preflight` names builds."""
    preparing: str | None = None
    """What the program waits for before it starts, such as a pull's progress."""
    healthy: bool | None = None
    """The result of the image's own HEALTHCHECK, if it has one. False until it first passes."""
    unhealthy: str | None = None
    """That check's message, once it has failed for good."""
    warning: str = ""
    """A setting that is not in effect, such as a limit that the node cannot enforce."""


class Output(NamedTuple):
    stream: Literal["stdout", "stderr"]
    data: bytes


class Attached(Protocol):
    """A command that a user runs inside a task, or an interactive program."""

    async def read(self) -> Output | int:
        """Return the next output, and finally the exit code. Unread output blocks the command."""
        ...

    async def write(self, data: bytes) -> None: ...

    async def end_input(self) -> None: ...

    async def resize(self, size: Size) -> None: ...

    async def close(self) -> None:
        """End the command if it still runs, and free everything."""
        ...


class Driver(Protocol):
    """Runs programs, each known by its uid. Every method may be repeated.

    The plain methods return at once, and their effect shows in `observe`. A driver that may have
    dropped one announces a change, and the agent calls it again.
    """

    async def open(self, changed: Callable[[str], None]) -> None:
        """Find what earlier agents started. `changed` gets a uid whenever its state may change."""
        ...

    async def run(self) -> None:
        """Follow the tasks until cancelled, which leaves them running."""
        ...

    def uids(self) -> Iterable[str]: ...

    def observe(self, uid: str) -> Observation | None: ...

    async def preflight(self, launch: Launch, progress: Callable[[str], None]) -> str | None:
        """Fetch the image and check what can be checked, while the slot's earlier task may run.

        It starts nothing, leaves nothing to remove, and changes no volume. It waits for an absent
        Engine. Returns the image's `NAME@sha256:...` or else its id, and None for a process.
        Raises `Unstartable`.
        """
        ...

    def start(self, launch: Launch) -> None: ...

    def renew(self, expiries: Mapping[str, float]) -> None:
        """Grant or extend leases, on the lease clock. A started task's lapsed lease stays lapsed.

        At its expiry a task gets its stop signal, and SIGKILL after its grace, with or without
        the agent.
        """
        ...

    def has_lease(self, uid: str) -> bool: ...

    def configure(self, uid: str, stop: Stop) -> None:
        """Change how the task will be stopped."""
        ...

    def stop(self, uid: str, delay: timedelta) -> None:
        """Stop the task, even if the agent then dies. If it has not started, it never will."""
        ...

    async def execute(self, uid: str, command: Sequence[str], timeout: timedelta) -> str | None:
        """Run a check command inside the task. Return how it failed, or None if it passed."""
        ...

    async def attach(self, uid: str, command: Sequence[str], terminal: Size | None) -> Attached:
        """Start a command with the task's user, environment and limits. It ends with the task.

        Raises a `CoveyError` that says why, if it cannot.
        """
        ...

    async def console(self, uid: str) -> Attached:
        """Return the streams of an interactive program, from its start, even if it has ended.

        They are given out once. Closing them stops the program, and so does the agent's end.
        """
        ...

    async def read_logs(self, query: LogQuery) -> LogPage: ...

    async def remove(self, uid: str) -> None:
        """Free all that the driver keeps of a task that is gone."""
        ...
