"""What the runner knows of a task, as it stores it and as it tells the agent."""

import json
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.shared.files import load_state, state_files

Message = dict[str, Any]
End = Literal["unstartable", "exited", "stopped", "orphaned", "fenced"]

PROTOCOL = 5
"""A runner with a lower number gets no new task. A runner that sends none counts as 1."""

END_OF_INPUT = b"."
"""What the agent sends once it has closed a command's input, or an interactive program's."""

READ_ONLY = "read-only"
"""Listed beside the cgroup controllers, in what a runner says that it enforces."""


class ProcessRun(NamedTuple):
    """One task's process tree. Times are on the machine's monotonic clock."""

    uid: str
    boot: str = ""
    mark: int = 0
    """Inherited by every process of the tree. It is stored before the first one exists."""
    pid: int | None = None
    birth: str | None = None
    """Tells the main process from a later one with the same pid."""
    started: float = 0
    signal: int = signal.SIGTERM
    grace: float = 0
    expires: float | None = None
    """When its lease ends, if it has one, on the lease clock. Renewals are in the lease file."""
    lapsed: bool = False
    """The lease ran out at `expires`, for good."""
    end: End | None = None
    """Set once, when the run begins to end."""
    status: int | None = None
    """The main process's exit code, or minus the signal that ended it."""
    lasted: float = 0
    error: str = ""
    gone: bool = False
    """No process is left, and the record is final."""
    cgroups: Sequence[str] = ()
    """The directories of its cgroups. They are stored before they are made."""
    oom: bool = False
    """It failed after the kernel had killed one of its processes for want of memory."""
    warning: str = ""
    node_fault: bool = False
    """It could not start for a reason that lies with the node, such as a full disk."""


def run_from(fields: Message) -> ProcessRun:
    """A runner outlives an upgrade of its agent, so unknown fields are passed over."""
    return ProcessRun(
        **{name: value for name, value in fields.items() if name in ProcessRun._fields}
    )


def encode(message: Message) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode()


def load_runs(files: RunnerFiles) -> list[ProcessRun]:
    return [_read(path) for path in state_files(files.runs)]


def load_run(files: RunnerFiles, uid: str) -> ProcessRun | None:
    try:
        return _read(files.runs / uid)
    except FileNotFoundError:
        return None


def _read(path: Path) -> ProcessRun:
    run = load_state(path, lambda state: run_from(json.loads(state)))
    return run or ProcessRun(path.name, end="orphaned", gone=True)
