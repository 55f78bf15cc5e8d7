"""How a node tells that a program is ready, as users write it."""

from datetime import timedelta
from typing import Annotated

from covey.schemas.base import model
from covey.schemas.manifest import values
from covey.schemas.manifest.limits import MAX_COUNT
from covey.schemas.manifest.rules import (
    Command,
    Count,
    PositiveDuration,
    Rule,
    Scope,
    Violations,
    between,
    cross_check,
)
from covey.schemas.units import Duration


@model
class Check:
    http: Annotated[str | None, Rule(values.check_http_path)] = None
    """A path to GET, starting with /."""
    tcp: bool = False
    """Pass if the port accepts a connection."""
    command: Annotated[Command | None, Rule(values.check_command)] = None
    """Pass if this exits with 0. It runs with the task's environment."""
    port: str | None = None
    """The name of the port to check. May be left out when there is only one."""
    interval: PositiveDuration = timedelta(seconds=2)
    """The time between checks."""
    timeout: PositiveDuration = timedelta(seconds=1)
    """The time that one check may take."""
    failures: Annotated[Count, between(1, MAX_COUNT)] = 3
    """This many in a row fail the task."""
    start_period: Duration = timedelta(seconds=30)
    """The time that a new task has before failures count."""

    def methods(self, scope: Scope) -> list[str]:
        """Which of `http`, `tcp` and `command` the user asked for, validly or not."""
        asked = {"http": self.http, "tcp": self.tcp, "command": self.command}
        return [name for name, value in asked.items() if value or not scope.valid(name)]

    @cross_check
    def _one_method(self, scope: Scope) -> Violations:
        methods = self.methods(scope)
        if len(methods) != 1 and scope.valid("http", "tcp", "command"):
            yield (), "needs exactly one of http: PATH, tcp: true and command: [...]"
        elif methods == ["command"] and self.port is not None:
            yield "port", "goes only with an http or tcp check"
