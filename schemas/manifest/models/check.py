"""How a node tells that a program is healthy and ready, as users write it."""

import re
from dataclasses import field
from datetime import timedelta
from typing import Annotated, Literal

from covey.schemas.base import model
from covey.schemas.errors import quoted
from covey.schemas.manifest import values
from covey.schemas.manifest.limits import MAX_COUNT
from covey.schemas.manifest.rules import (
    Command,
    Count,
    PositiveDuration,
    Rule,
    Scope,
    Violations,
    at_most,
    between,
    cross_check,
)
from covey.schemas.units import Duration

CheckKind = Literal["check", "readiness"]
"""The field of a program that holds a check. Only a failing `check` stops the task."""
CHECK_KINDS: tuple[CheckKind, ...] = ("check", "readiness")

_MAX_HEADERS = 32
_FRAMING_HEADERS = ("connection", "content-length", "transfer-encoding")
_HOST = re.compile(r"(?=.{1,253}$)((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|\[[\da-fA-F:.]+\])(?::\d+)?")


def _check_header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError(f"{quoted(name)} is not a header's name; use letters, digits and hyphens")
    if name.lower() in _FRAMING_HEADERS:
        raise ValueError("cannot be set, since a check sends one request with no body; remove it")
    return name


def _check_header_value(value: str) -> str:
    """The message leaves out the value, which may be a credential."""
    if not re.fullmatch(r"[\t -~]*", value := value.strip()):
        raise ValueError("must be one line of printable ASCII")
    return value


_Headers = Annotated[
    dict[Annotated[str, Rule(_check_header_name)], Annotated[str, Rule(_check_header_value)]],
    at_most(_MAX_HEADERS, "headers"),
]


@model
class Check:
    http: Annotated[str | None, Rule(values.check_http_path)] = None
    """A path to GET, starting with /."""
    tls: bool = False
    """Send the GET over HTTPS. The certificate is not verified."""
    headers: _Headers = field(default_factory=dict[str, str])
    """Headers to send with the GET. With tls, Host is also the server name."""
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

    @property
    def host(self) -> str | None:
        """The value of its Host header."""
        return next((value for name, value in self.headers.items() if name.lower() == "host"), None)

    @property
    def server_name(self) -> str | None:
        """The name in its Host header, without a port."""
        found = _HOST.fullmatch(self.host or "")
        return found[1].strip("[].") if found else None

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

    @cross_check
    def _http_fields(self, scope: Scope) -> Violations:
        if self.methods(scope) in (["tcp"], ["command"]):
            used = {"tls": self.tls, "headers": self.headers}
            yield from ((name, "goes only with an http check") for name in used if used[name])

    @cross_check
    def _usable_headers(self, scope: Scope) -> Violations:
        spellings: dict[str, str] = {}
        for name, value in self.headers.items():
            at = ("headers", name)
            if not scope.valid(at):
                continue
            if (first := spellings.setdefault(name.lower(), name)) != name:
                yield at, f"is the same header as {quoted(first)}; keep one"
            elif "{{" in value:
                yield at, "cannot hold a template; write the value itself"
            elif name.lower() == "host" and not _HOST.fullmatch(value):
                yield at, "must be a host name or an address, with an optional :PORT"


@model
class ReadinessCheck(Check):
    failures: Annotated[Count, between(1, MAX_COUNT)] = 1
    """This many in a row make the task not ready."""
    start_period: Duration = timedelta(seconds=30)
    """The time that a new task has to pass it, if it is added in place."""
