"""What the agent stores of a task."""

from dataclasses import field
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from covey.agent.health.readiness import READY, Readiness
from covey.agent.network.base import Attachment
from covey.schemas.base import model
from covey.schemas.manifest.models.check import CHECK_KINDS, Check, CheckKind
from covey.schemas.manifest.models.init import InitStep
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.objects.receipts import Ticket
from covey.schemas.objects.task import Rejection
from covey.schemas.protocol import Assignment, Report
from covey.schemas.units import Duration

ProgramName = str | None
"""Which of a task's programs: an init step's or a sidecar's name, or None for the main one."""


class StopReason(StrEnum):
    """Why the agent is stopping a task."""

    ASKED = "asked"
    CHECK = "check"
    INIT = "init"
    """An init step has failed."""
    SIDECAR = "sidecar"
    """A sidecar has ended."""
    START = "start"
    """A sidecar cannot be started, and the main program already runs."""
    TIMEOUT = "timeout"
    NETWORK = "network"
    """The node's subnet has changed, or the node has left the mesh."""
    UNKNOWN = "unknown"
    """The task runs, but its record is lost."""


@model
class TaskConfig:
    assignment: Assignment
    template: TaskTemplate
    lease: float | None = None
    """For a `fence` task, the seconds that each renewal grants."""


@model
class ProgramState:
    readiness: Readiness = field(default_factory=Readiness)
    """By its `check` or, without one, by its image's HEALTHCHECK or its staying up."""
    readiness_check: Readiness | None = None
    """By its `readiness`, once that has been probed."""


@model
class Edit:
    """An edit in place that is on trial. The current checks apply until it takes effect."""

    version: int
    template: TaskTemplate
    trials: dict[str, Readiness]
    """The changed checks that have yet to pass, by `trial_key`."""


@model
class TaskRecord(ProgramState):
    """What is stored of a task. The state that it inherits is the main program's.

    An upgraded agent reads its predecessor's records, so aliases keep the released field names.
    """

    uid: str
    config: Annotated[TaskConfig | None, Field(alias="plan")] = None
    """None for a task that this node will not start."""
    boot: str = ""
    attachment: Attachment | None = None
    """None for a task that an earlier release started."""
    launched: bool = False
    """The driver has been seen to start the main program."""
    steps_begun: tuple[str, ...] = ()
    """The init steps that a driver has been seen to start."""
    sidecars: dict[str, ProgramState] = field(default_factory=dict[str, ProgramState])
    """The sidecars that a driver has been seen to start."""
    version: int | None = None
    """The version in effect."""
    edit: Edit | None = None
    rejected: Rejection | None = None
    stop_reason: Annotated[StopReason | None, Field(alias="halt")] = None
    culprit: ProgramName = None
    """The program whose end, or whose check, stopped the task."""
    timeout: Duration | None = None
    """The time limit that stopped the task."""
    final: Report | None = None

    @property
    def ticket(self) -> Ticket | None:
        """Set for a run's task. It is the first assignment's, since a later one may lack it."""
        return self.config.assignment.ticket if self.config else None

    @property
    def init_steps(self) -> dict[str, InitStep]:
        return self.config.template.init_steps if self.config else {}

    @property
    def programs(self) -> list[ProgramName]:
        return [*self.init_steps, *self.main_and_sidecars]

    @property
    def main_and_sidecars(self) -> list[ProgramName]:
        return [None, *(self.config.template.sidecars if self.config else self.sidecars)]

    @property
    def ready(self) -> bool:
        return all(each.ready for name in self.main_and_sidecars for each in self.results(name))

    def has_passed(self, name: ProgramName) -> bool:
        """Whether each of the program's checks has passed at some time."""
        return all(each.passed for each in self.results(name))

    @property
    def begun(self) -> set[ProgramName]:
        """The programs that are never to be started again."""
        return {*self.steps_begun, *self.sidecars, *([None] if self.launched else [])}

    def depends_on(self, name: ProgramName) -> bool:
        """Whether the task ends if this program does. A run goes on without its sidecars."""
        return name is None or not self.ticket

    def readiness_of(self, name: ProgramName, kind: CheckKind = "check") -> Readiness:
        state = self if name is None else self.sidecars.get(name) or ProgramState()
        if kind == "check":
            return state.readiness
        return (state.readiness_check or Readiness()) if self.check(name, kind) else READY

    def results(self, name: ProgramName) -> list[Readiness]:
        return [self.readiness_of(name, kind) for kind in CHECK_KINDS]

    def uid_of(self, name: ProgramName) -> str:
        return program_uid(self.uid, name)

    def check(self, name: ProgramName, kind: CheckKind = "check") -> Check | None:
        return check_in(self.config.template, name, kind) if self.config else None

    def trial(self, name: ProgramName, kind: CheckKind = "check") -> Readiness | None:
        return self.edit.trials.get(trial_key(name, kind)) if self.edit else None

    def trial_check(self, name: ProgramName, kind: CheckKind = "check") -> Check | None:
        edit = self.edit
        return check_in(edit.template, name, kind) if edit and self.trial(name, kind) else None


def check_in(template: TaskTemplate, name: ProgramName, kind: CheckKind) -> Check | None:
    """An init step has no checks."""
    program = template if name is None else template.sidecars.get(name)
    return program.checks.get(kind) if program else None


def trial_key(name: ProgramName, kind: CheckKind) -> str:
    return (name or "") + ("" if kind == "check" else f"/{kind}")


def program_uid(task: str, name: ProgramName) -> str:
    return task if name is None else f"{task}.{name}"
