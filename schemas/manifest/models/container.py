"""What a container may be given beyond its image and its command, as users write it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import field, replace
from typing import Annotated, Self

from covey.schemas import units
from covey.schemas.base import model
from covey.schemas.errors import quoted, suggest
from covey.schemas.manifest import container_values as checks
from covey.schemas.manifest import values
from covey.schemas.manifest.rules import (
    ONE_OR_MANY,
    FromText,
    Rule,
    Scope,
    Violations,
    between,
    cross_check,
)

UNLIMITED = -1
LOCAL_LOG_DRIVERS = ("json-file", "local")
"""They write to the Engine's own files, and nowhere else."""
_LOCAL_LOG_OPTIONS = """
    max-size max-file compress mode max-buffer-size tag labels labels-regex env env-regex
""".split()  # noqa: SIM905

SmallSize = Annotated[units.Size, Rule(checks.check_small_size)]
_Limit = Annotated[int, between(UNLIMITED, 2**63 - 1, "; -1 means no limit")]


@model
class Tmpfs:
    """A directory that is kept in memory, and is empty at each start."""

    path: Annotated[str, Rule(checks.check_tmpfs_path)]
    """Where the container finds it."""
    size: SmallSize | None = None
    """The most that it holds, such as 64Mi. By default half of the node's memory."""
    mode: Annotated[str | None, Rule(checks.check_directory_mode)] = None
    """Its permissions in octal, such as "1777"."""
    options: Annotated[
        tuple[Annotated[str, Rule(checks.check_tmpfs_option)], ...],
        FromText(checks.split_options),
    ] = ()
    """Other mount options, such as exec or uid=1000."""


@model
class Ulimit:
    soft: _Limit
    """The limit in force, or -1 for none."""
    hard: _Limit
    """The most that the program may raise it to, or -1 for no bound."""

    def exceeds(self, most: int) -> bool:
        return self.hard == UNLIMITED or self.hard > most

    @cross_check
    def _soft_within_hard(self, scope: Scope) -> Violations:
        if scope.valid(()) and self.hard != UNLIMITED and not 0 <= self.soft <= self.hard:
            yield "soft", f"must be from 0 to hard, which is {self.hard}"


@model
class Device:
    host: Annotated[str, Rule(checks.check_device_path)]
    """The device on the node, such as /dev/fuse."""
    path: Annotated[str | None, Rule(checks.check_device_path)] = None
    """Where the container finds it. By default at the same path."""
    permissions: Annotated[str, Rule(checks.check_device_permissions)] = "rwm"
    """Any of r to read, w to write and m to make the device's file."""

    def with_defaults(self, given: object) -> Self:
        return replace(self, path=self.path or self.host)


@model
class Logging:
    driver: Annotated[str | None, Rule(checks.check_log_driver)] = None
    """One of the Engine's logging drivers. By default json-file or local, as the node has it."""
    options: dict[str, str] = field(default_factory=dict[str, str])
    """The driver's options, such as max-size."""

    @property
    def is_local(self) -> bool:
        return self.driver is None or self.driver in LOCAL_LOG_DRIVERS

    @cross_check
    def _local_options(self, scope: Scope) -> Violations:
        for name in self.options if self.is_local and scope.valid("driver") else ():
            if name not in _LOCAL_LOG_OPTIONS:
                advice = suggest(name, _LOCAL_LOG_OPTIONS)
                yield ("options", name), f"is not an option of json-file or local; {advice}"
        try:
            if self.is_local and scope.valid(()):
                checks.read_log_size(self.options.get("max-size", "1"))
        except ValueError as error:
            yield ("options", "max-size"), str(error)
        files = self.options.get("max-file", "1")
        if self.is_local and scope.valid(()) and not re.fullmatch("[1-9][0-9]{0,5}", files):
            yield ("options", "max-file"), f"must be a number from 1 to 999999, not {quoted(files)}"

    def secrets_written(self, variables: Collection[str]) -> Iterator[tuple[str, str]]:
        """Each option that would copy one of these variables to the log, and a message."""
        for name in self.options.get("env", "").split(","):
            if name in variables:
                yield "env", f"would write the secret in {name} to the log; leave that name out"
        if variables and self.options.get("env-regex"):
            yield "env-regex", "could write a secret to the log; list the variables under env"


def read_tmpfs(text: str) -> dict[str, str]:
    """The fields of `PATH[:OPTION,...]`."""
    path, _, options = text.partition(":")
    fields, others = {"path": path}, list[str]()
    for option in checks.split_options(options):
        name, _, value = option.partition("=")
        if name in ("size", "mode") and not value.endswith("%"):
            fields[name] = value.lower()  # To mount, 64M is 64Mi.
        else:
            others.append(option)
    return fields | {"options": ",".join(others)}


def read_device(text: str) -> dict[str, str]:
    """The fields of `HOST[:PATH][:PERMISSIONS]`."""
    match text.split(":"):
        case [host]:
            return {"host": host}
        case [host, permissions] if re.fullmatch("[a-z]+", permissions):
            return {"host": host, "permissions": permissions}
        case [host, path]:
            return {"host": host, "path": path}
        case [host, path, permissions]:
            return {"host": host, "path": path, "permissions": permissions}
        case _:
            advice = "write HOST[:PATH][:PERMISSIONS], or {host: ..., path: ...} if one has a colon"
            raise ValueError(f"{quoted(text)} is not a device; {advice}")


def read_ulimit(text: str) -> dict[str, str]:
    """The fields of `LIMIT` or `SOFT:HARD`."""
    soft, colon, hard = text.replace("unlimited", str(UNLIMITED)).partition(":")
    numbers = map(values.read_whole_number, (soft, hard if colon else soft))
    return dict(zip(("soft", "hard"), map(str, numbers), strict=True))


TmpfsMounts = Annotated[tuple[Annotated[Tmpfs, FromText(read_tmpfs)], ...], ONE_OR_MANY]
Devices = Annotated[tuple[Annotated[Device, FromText(read_device)], ...], ONE_OR_MANY]
Ulimits = dict[
    Annotated[str, Rule(checks.check_ulimit_name)], Annotated[Ulimit, FromText(read_ulimit)]
]
Labels = dict[Annotated[str, Rule(checks.check_label_name)], str]
Sysctls = dict[
    Annotated[str, Rule(checks.check_sysctl_name)], Annotated[str, Rule(checks.check_sysctl_value)]
]
SecurityOptions = Annotated[
    tuple[Annotated[str, Rule(checks.check_security_option)], ...], ONE_OR_MANY
]
Groups = Annotated[tuple[Annotated[str, Rule(checks.check_group)], ...], ONE_OR_MANY]
PidsLimit = Annotated[int, between(1, 2**22, "; leave it out for no limit")]
