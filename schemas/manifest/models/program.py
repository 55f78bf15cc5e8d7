"""One container or process of a task, as users write it."""

from collections.abc import Iterator
from dataclasses import field
from typing import Annotated, Literal

from covey.schemas.base import model
from covey.schemas.errors import quoted
from covey.schemas.manifest import values
from covey.schemas.manifest.diff import IN_PLACE, REPLACES
from covey.schemas.manifest.limits import MAX_CORES, MIN_CONTAINER_MEMORY, MIN_CPU_LIMIT
from covey.schemas.manifest.models import container
from covey.schemas.manifest.models.check import Check, CheckKind, ReadinessCheck
from covey.schemas.manifest.models.content_use import ContentUse
from covey.schemas.manifest.models.volume_use import VolumeUse
from covey.schemas.manifest.rules import (
    Command,
    Name,
    Path,
    Rule,
    Scope,
    Size,
    VariableName,
    Violations,
    between,
    cross_check,
)
from covey.schemas.manifest.templates import volume_variable
from covey.schemas.units import Cores, format_size

NEEDS_IMAGE = "goes only with a container; add an image, or leave this out"

# A container may leave its command to its image, so this one may be empty.
OptionalCommand = Annotated[Command, Rule(lambda words: words and values.check_command(words))]
_Path = Annotated[str, Rule(values.check_path)]
_Capability = Annotated[str, Rule(values.check_capability)]


@model
class Resources:
    cpu: Annotated[Cores, between(0, MAX_CORES)] = 0
    """Cores, such as 0.5 or 500m."""
    memory: Size = 0
    """A size, such as 512Mi or 2GB."""


@model
class Capabilities:
    add: tuple[_Capability, ...] = ()
    """Capabilities to add, such as NET_ADMIN."""
    drop: tuple[_Capability, ...] = ()
    """Capabilities to drop, or ALL."""

    @cross_check
    def _not_both(self, scope: Scope) -> Violations:
        for index, name in enumerate(self.drop):
            if name and name in self.add:
                yield ("drop", index), f"{name} is also under add; choose one"


@model
class Program:
    """One container or process of a task: the main one, or a sidecar."""

    image: Annotated[str | None, Rule(values.check_image)] = field(default=None, metadata=REPLACES)
    """[REGISTRY/]NAME[:TAG][@sha256:DIGEST]. Without one, the program is a process."""
    command: OptionalCommand = field(default=(), metadata=REPLACES)
    """The program and its arguments, as a list or one string. May hold templates."""
    env: dict[VariableName, str] = field(default_factory=dict[str, str], metadata=REPLACES)
    """Environment variables. Values may hold templates, such as {{.Task.Slot}}."""
    resources: Resources = field(default_factory=Resources, metadata=REPLACES)
    """Reserved on the node when the task is placed, and not enforced."""
    limits: Resources = field(default_factory=Resources, metadata=REPLACES)
    """Enforced on the node."""
    check: Check | None = field(default=None, metadata=IN_PLACE)
    """How to tell that the program is ready: http, tcp or command. Failing it stops the task."""
    readiness: ReadinessCheck | None = field(default=None, metadata=IN_PLACE)
    """A check that never stops the task. While it fails, the task is not ready."""
    user: Annotated[str | None, Rule(values.check_user)] = field(default=None, metadata=REPLACES)
    """A name or a number, with an optional :GROUP."""
    working_dir: _Path | None = field(default=None, metadata=REPLACES)
    """Where it starts. By default the image's, or the task's directory."""
    secrets: tuple[ContentUse, ...] = field(default=(), metadata=REPLACES)
    """Secrets to give it, each as a variable or a file."""
    configs: tuple[ContentUse, ...] = field(default=(), metadata=REPLACES)
    """Configs to give it, each as a variable or a file."""
    volumes: tuple[VolumeUse, ...] = field(default=(), metadata=REPLACES)
    """The slot's own volumes, shared volumes, or paths on the node."""
    entrypoint: OptionalCommand | None = field(default=None, metadata=REPLACES)
    """What a container's command is passed to. [] clears the image's."""
    pull: Literal["if-missing", "always", "never"] = field(default="if-missing", metadata=REPLACES)
    """When to pull the image."""
    pull_secret: Name | None = field(default=None, metadata=REPLACES)
    """A secret that holds USER:PASSWORD for the image's registry."""
    read_only: bool = field(default=False, metadata=REPLACES)
    """Make a container's root file system read-only."""
    capabilities: Capabilities = field(default_factory=Capabilities, metadata=REPLACES)
    """A container's Linux capabilities."""
    privileged: bool = field(default=False, metadata=REPLACES)
    """Run a privileged container. The node must allow that."""
    tmpfs: container.TmpfsMounts | None = field(default=None, metadata=REPLACES)
    """A container's directories in memory, each PATH[:OPTIONS] or a mapping."""
    shm_size: container.SmallSize | None = field(default=None, metadata=REPLACES)
    """The size of a container's /dev/shm. By default the Engine's, usually 64Mi."""
    ulimits: container.Ulimits | None = field(default=None, metadata=REPLACES)
    """A container's resource limits by name, such as nofile: a number, or soft and hard."""
    pids_limit: container.PidsLimit | None = field(default=None, metadata=REPLACES)
    """The most processes and threads that a container may have."""
    labels: container.Labels | None = field(default=None, metadata=REPLACES)
    """Labels on the container, for tools that ask the Engine."""
    security_opt: container.SecurityOptions | None = field(default=None, metadata=REPLACES)
    """A container's security options, such as no-new-privileges."""
    devices: container.Devices | None = field(default=None, metadata=REPLACES)
    """The node's devices that a container may use, each HOST[:PATH][:PERMISSIONS] or a mapping."""
    group_add: container.Groups | None = field(default=None, metadata=REPLACES)
    """More groups for a container's user, by name or number."""
    pid: Literal["host"] | None = field(default=None, metadata=REPLACES)
    """With host, a container sees the node's processes. The node must allow privileged."""
    init_process: bool | None = field(default=None, metadata=REPLACES)
    """Whether an init is a container's PID 1. By default it is, unless the program is an init."""
    tty: bool | None = field(default=None, metadata=REPLACES)
    """Give a container a terminal."""
    stdin_open: bool | None = field(default=None, metadata=REPLACES)
    """Keep a container's input open, so that a program that reads it waits."""
    logging: container.Logging | None = field(default=None, metadata=REPLACES)
    """Where the Engine sends a container's output."""
    image_healthcheck: bool | None = field(default=None, metadata=REPLACES)
    """With false, the image's HEALTHCHECK is not run."""

    @property
    def driver(self) -> str:
        return "docker" if self.image else "process"

    @property
    def checks(self) -> dict[CheckKind, Check]:
        both: dict[CheckKind, Check | None] = {"check": self.check, "readiness": self.readiness}
        return {kind: check for kind, check in both.items() if check}

    @property
    def container_options(self) -> list[str]:
        """The names of the fields in use that only an Engine acts on."""
        used = {
            "tmpfs": self.tmpfs,
            "shmSize": self.shm_size,
            "ulimits": self.ulimits,
            "pidsLimit": self.pids_limit,
            "labels": self.labels,
            "securityOpt": self.security_opt,
            "devices": self.devices,
            "groupAdd": self.group_add,
            "pid": self.pid,
            "initProcess": self.init_process is not None,
            "tty": self.tty,
            "stdinOpen": self.stdin_open,
            "logging": self.logging,
            "imageHealthcheck": self.image_healthcheck is False,
        }
        return [name for name in used if used[name]]

    def is_process(self, scope: Scope) -> bool:
        """False too where it may have been meant as a container."""
        return bool(self.command) and not self.image and scope.valid("image")

    def secrets_and_configs(self) -> Iterator[tuple[Path, ContentUse]]:
        for kind, uses in (("secrets", self.secrets), ("configs", self.configs)):
            yield from (((kind, index), use) for index, use in enumerate(uses))

    def variables(self) -> Iterator[tuple[Path, str]]:
        """Each variable that the manifest sets for the program, after the field that sets it."""
        for index, volume in enumerate(self.volumes):
            if volume.name:
                yield ("volumes", index), volume_variable(volume.name)
        yield from ((("env", name), name) for name in self.env)
        yield from (((*at, "env"), use.env) for at, use in self.secrets_and_configs() if use.env)

    def templated_texts(self) -> Iterator[tuple[Path, str]]:
        """Each text in which the node fills in templates."""
        for at, words in (
            (("entrypoint",), self.entrypoint),
            (("command",), self.command),
            *(((kind, "command"), check.command) for kind, check in self.checks.items()),
        ):
            yield from (((*at, index), word) for index, word in enumerate(words or ()))
        yield from ((("env", name), value) for name, value in self.env.items())

    @cross_check
    def _runnable(self, scope: Scope) -> Violations:
        if not (self.image or self.command) and scope.valid("command", "image"):
            if scope.given("command"):
                yield "command", "must name a program to run"
            else:
                yield "command", "is required, unless there is an image"

    @cross_check
    def _container_fields(self, scope: Scope) -> Violations:
        if self.is_process(scope):
            used = {
                "entrypoint": self.entrypoint is not None,
                "pull": self.pull != "if-missing",
                "pullSecret": self.pull_secret,
                "readOnly": self.read_only,
                "capabilities": self.capabilities.add or self.capabilities.drop,
                "privileged": self.privileged,
            }
            yield from ((name, NEEDS_IMAGE) for name in used if used[name])
            yield from ((name, NEEDS_IMAGE) for name in self.container_options)

    @cross_check
    def _possible_options(self, scope: Scope) -> Violations:
        files = (self.ulimits or {}).get("nofile")
        if files and files.hard == container.UNLIMITED:
            yield ("ulimits", "nofile"), "cannot be unlimited on Linux; use at most 1048576"
        hidden = [use.env for use in self.secrets if use.env]
        for name, message in self.logging.secrets_written(hidden) if self.logging else ():
            yield ("logging", "options", name), message

    @cross_check
    def _limits(self, scope: Scope) -> Violations:
        limits, reserved = self.limits, self.resources
        cpu, memory = ("limits", "cpu"), ("limits", "memory")
        if 0 < limits.cpu < MIN_CPU_LIMIT:
            yield cpu, f"must be from {MIN_CPU_LIMIT} to {MAX_CORES}; leave it out for no limit"
        elif 0 < limits.cpu < reserved.cpu:
            yield cpu, f"must be at least resources.cpu, which is {reserved.cpu:g}"
        if 0 < limits.memory < reserved.memory:
            least = format_size(reserved.memory)
            yield memory, f"must be at least resources.memory, which is {least}"
        elif self.image and 0 < limits.memory < MIN_CONTAINER_MEMORY:
            yield memory, f"must be at least {format_size(MIN_CONTAINER_MEMORY)} for a container"

    @cross_check
    def _distinct_variables(self, scope: Scope) -> Violations:
        setters: dict[str, Path] = {}
        for at, name in self.variables():
            # One volume may be mounted twice. Its variable then names the last mount.
            if at[0] == "volumes" or name not in setters:
                setters[name] = at
            else:
                yield at, already_set(name, scope.full_path(*setters[name]))


def already_set(variable: str, setter: str) -> str:
    return f"the variable {quoted(variable)} is already set by {setter}"
