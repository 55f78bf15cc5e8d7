"""What the agent needs of anything that runs tasks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from ..schemas.errors import CoveyError
from ..schemas.manifest import Stop
from ..schemas.protocol import LogPage, LogQuery


class DriverUnavailable(CoveyError):
    """The driver cannot act now. That says nothing about the task."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch:
    """A task with its templates filled in. The driver adds its own base environment."""

    uid: str
    command: tuple[str, ...]
    env: dict[str, str]
    directory: Path
    stop: Stop
    leased: bool
    """It starts, and runs on, only under a lease from `Driver.renew`."""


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
    """Nothing of it runs any more, and the rest is final."""
    exit_code: int | None = None
    reason: str = ""
    stderr: str = ""
    lasted: float = 0


class Driver(Protocol):
    """Every verb may be repeated.

    The plain verbs return at once, and their effect shows in `observe`. A driver that may have
    dropped one announces a change, and the agent gives it again.
    """

    async def open(self, changed: Callable[[str], None]) -> None:
        """Find the tasks of earlier agents. `changed` gets a uid whenever there may be news."""
        ...

    async def run(self) -> None:
        """Follow the tasks until cancelled, which leaves them running."""
        ...

    def uids(self) -> Iterable[str]: ...

    def observe(self, uid: str) -> Observation | None: ...

    def start(self, launch: Launch) -> None: ...

    def renew(self, expiries: Mapping[str, float]) -> None:
        """Grant or extend leases, on the lease clock. One that lapsed on a started task stays so.

        At its expiry a task gets its stop signal, and SIGKILL after its grace, with or without
        the agent.
        """
        ...

    def has_lease(self, uid: str) -> bool: ...

    def configure(self, uid: str, stop: Stop) -> None:
        """Change how the task will be stopped."""
        ...

    def stop(self, uid: str, delay: timedelta) -> None:
        """End the task, with or without the agent from here on. One not yet started never is."""
        ...

    async def execute(self, uid: str, command: Sequence[str], timeout: timedelta) -> str | None:
        """Run a command in the task's surroundings. Returns how it failed, if it did."""
        ...

    async def read_logs(self, query: LogQuery) -> LogPage: ...

    async def remove(self, uid: str) -> None:
        """Free all that the driver keeps of a task that is gone."""
        ...
