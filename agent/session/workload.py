"""The seam between an agent's session with the dispatcher and whatever runs its tasks."""

from collections.abc import Iterable, Sequence, Set
from typing import Protocol

from covey.agent.drivers.base import Attached, Size
from covey.schemas.objects.secrets import SecretValues
from covey.schemas.objects.template_spec import TemplateSpec
from covey.schemas.protocol import Assignment, LogPage, LogQuery, Report, RunReceipt


def lease_of(spec: TemplateSpec) -> float | None:
    """How many seconds a task may outlive the sending of a heartbeat, if that is limited."""
    disconnect = spec.disconnect
    fenced = disconnect.policy == "fence"
    return disconnect.after.total_seconds() if fenced and disconnect.after else None


class Workload(Protocol):
    """A node's tasks. The plain methods only record intent, and each may be repeated."""

    def assign(
        self, assignment: Assignment, spec: TemplateSpec, secrets: SecretValues | None = None
    ) -> None:
        """Start, update or stop one task. A task is never started a second time.

        One that uses secrets or configs starts only when it is given them, perhaps by a later call.
        """
        ...

    def retain(self, uids: Set[str]) -> None:
        """Keep only these tasks. Any other is stopped, and its directory and logs are freed."""
        ...

    def renew(self, sent_at: float) -> None:
        """Extend the leases from when an acknowledged heartbeat was sent, on the lease clock."""
        ...

    def reports(self) -> Iterable[Report]:
        """The current state of every task that the node has a record of."""
        ...

    def receipts(self) -> Iterable[RunReceipt]:
        """Every receipt that the node has now, newest first."""
        ...

    @property
    def forgotten(self) -> int | None:
        """The highest epoch of any task whose receipt the node has dropped."""
        ...

    async def read_logs(self, query: LogQuery) -> LogPage:
        """One page, of at most about 128 KiB."""
        ...

    async def attach(
        self, uid: str, sidecar: str | None, command: Sequence[str], terminal: Size | None
    ) -> Attached:
        """Start a command in a running task, or raise a `CoveyError` that says why not.

        With no command, return the streams of an interactive task's main program.
        """
        ...
