"""A task as users write it: its init steps, main program and sidecars, and what they share."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import field, replace
from datetime import timedelta
from typing import Annotated, Literal, Self, TypeVar

from covey.schemas.base import model
from covey.schemas.errors import quoted
from covey.schemas.manifest.diff import BY_FIELD, IN_PLACE, REPLACES
from covey.schemas.manifest.limits import MAX_INIT_STEPS, MAX_SIDECARS
from covey.schemas.manifest.models import port_rules
from covey.schemas.manifest.models.check import Check
from covey.schemas.manifest.models.container import Sysctls
from covey.schemas.manifest.models.init import InitStep
from covey.schemas.manifest.models.mounts import clashing_mounts
from covey.schemas.manifest.models.network import Network, Port
from covey.schemas.manifest.models.program import NEEDS_IMAGE, Program
from covey.schemas.manifest.models.resolver import DnsOptions, DnsSearch, DnsServers, ExtraHosts
from covey.schemas.manifest.rules import (
    Name,
    Path,
    Rule,
    Scope,
    Size,
    Violations,
    at_most,
    cross_check,
)
from covey.schemas.manifest.templates import mentions_port, template_mistakes
from covey.schemas.manifest.values import check_hostname, check_signal
from covey.schemas.units import Duration

_C = TypeVar("_C", bound=Check)
_P = TypeVar("_P", bound=Program)


@model
class Stop:
    signal: Annotated[str | None, Rule(check_signal)] = None
    """The signal that asks the task to stop. By default the image's, or SIGTERM."""
    grace: Duration = timedelta(seconds=10)
    """The time between that signal and SIGKILL."""
    delay: Duration = timedelta()
    """How long a ready task is out of discovery before it gets the signal."""


@model
class TaskTemplate(Program):
    """The main program, its sidecars, and what they share."""

    stop: Stop = field(default_factory=Stop, metadata=IN_PLACE)
    """How the task is stopped."""
    init: Annotated[tuple[InitStep, ...], at_most(MAX_INIT_STEPS, "init steps")] = field(
        default=(), metadata=REPLACES
    )
    """Programs that run in order, each to a successful exit, before the main one."""
    sidecars: Annotated[dict[Name, Program], at_most(MAX_SIDECARS, "sidecars")] = field(
        default_factory=dict[str, Program], metadata=BY_FIELD
    )
    """Programs that run beside the main one, by name."""
    ports: dict[Name, Port] = field(default_factory=dict[str, Port], metadata=BY_FIELD)
    """Ports by name. {} gets a free one, which is {{.Ports.NAME}}."""
    network: Network = field(default_factory=Network, metadata=BY_FIELD)
    """The network that the task's programs share, its other names, and who may connect."""
    disk: Size = field(default=0, metadata=REPLACES)
    """Scratch space to reserve, such as 300Mi."""
    # For a global service, the default is the node's name.
    hostname: Annotated[str | None, Rule(check_hostname)] = field(default=None, metadata=REPLACES)
    """A container's host name, by default SERVICE-SLOT. May hold templates."""
    sysctls: Sysctls | None = field(default=None, metadata=REPLACES)
    """Kernel settings of the task's containers, such as net.core.somaxconn."""
    extra_hosts: ExtraHosts | None = field(default=None, metadata=REPLACES)
    """More lines for the containers' /etc/hosts: an IP address, or host-gateway, by name."""
    dns: DnsServers | None = field(default=None, metadata=REPLACES)
    """The DNS servers for names that are not Covey's. By default the node's."""
    dns_search: DnsSearch | None = field(default=None, metadata=REPLACES)
    """The domains in which a short name is looked up. By default the node's."""
    dns_options: DnsOptions | None = field(default=None, metadata=REPLACES)
    """Options for the containers' /etc/resolv.conf, such as timeout:2. By default the node's."""

    @property
    def programs(self) -> dict[str | None, Program]:
        """In the order of their starts: the init steps, the main program as None, the sidecars."""
        steps = {name: step.program(self) for name, step in self.init_steps.items()}
        return {**steps, None: self, **self.sidecars}

    @property
    def init_steps(self) -> dict[str, InitStep]:
        return {_step_name(index, step): step for index, step in enumerate(self.init)}

    def title(self, name: str) -> str:
        """What messages call an init step or a sidecar."""
        return f"init step {name}" if name in self.init_steps else f"sidecar {name}"

    @property
    def network_mode(self) -> Literal["host", "bridge"]:
        return self.network.mode or ("bridge" if self.image else "host")

    @property
    def lookup_fields(self) -> list[str]:
        """The fields that are set, of those that change how names are looked up."""
        values = self.extra_hosts, self.dns, self.dns_search, self.dns_options
        names = "extraHosts", "dns", "dnsSearch", "dnsOptions"
        return [name for name, value in zip(names, values, strict=True) if value]

    @property
    def volume_names(self) -> frozenset[str]:
        """The slot's own volumes."""
        uses = (use for program in self.programs.values() for use in program.volumes)
        return frozenset(use.name for use in uses if use.name and not use.shared)

    @property
    def shared_volume_names(self) -> frozenset[str]:
        uses = (use for program in (self, *self.sidecars.values()) for use in program.volumes)
        return frozenset(use.name for use in uses if use.name and use.shared)

    @property
    def published(self) -> dict[str, str]:
        """By each published port, such as `80/tcp`, the name of the port that it leads to."""
        return {port.published: name for name, port in self.ports.items() if port.published}

    def ports_on_node(self, exposed: Collection[str]) -> frozenset[str]:
        """The ports whose host port is in use, given those that endpoints name.

        The others are private. `publish` has its own number, and `covey dev` keeps none private.
        """
        return frozenset(
            name
            for name, port in self.ports.items()
            if self.network_mode == "host" or port.host or port.address or name in exposed
        )

    def listening_ports(self, host_ports: Mapping[str, int]) -> dict[str, int]:
        """By name, where a task that was given those host ports listens."""
        return {name: self.ports[name].container or port for name, port in host_ports.items()}

    def published_names(self, current: Self) -> dict[str, str]:
        """By each port that the `current` spec publishes, the port of this one that it leads to.

        If that port was renamed, it is the one that this spec published under the same number.
        """
        names = {port: name for port, name in self.published.items() if port in current.published}
        return names | {
            published: name
            for published, name in current.published.items()
            if name in self.ports and self.ports[name].protocol == current.ports[name].protocol
        }

    def with_defaults(self, given: Collection[str]) -> Self:
        """Fills in the network's mode, a check's only port, and where a published port listens."""

        def with_port(check: _C | None) -> _C | None:
            if check and (check.http or check.tcp) and check.port is None and len(self.ports) == 1:
                return replace(check, port=next(iter(self.ports)))
            return check

        def checked(each: _P) -> _P:
            return replace(each, check=with_port(each.check), readiness=with_port(each.readiness))

        sidecars = {key: checked(each) for key, each in self.sidecars.items()}
        network = replace(self.network, mode=self.network_mode)
        ports = {name: self._with_container(name, port) for name, port in self.ports.items()}
        return replace(checked(self), sidecars=sidecars, network=network, ports=ports)

    def _with_container(self, name: str, port: Port) -> Port:
        """A container listens on the published number, unless it is told where to listen.

        The number is stored, so that a change to it shows in a plan and replaces the tasks.
        """
        if not port.publish or port.container or port.host or self.network_mode == "host":
            return port
        texts = (text for path, text in self.templated_texts() if path[0] not in self.checks)
        told = any(mentions_port(text, name) for text in texts)
        return port if told else replace(port, container=port.publish)

    def template_mistakes(self, text: str, scope: Scope) -> Iterator[str]:
        """A message for each template in `text` that this task has no value for."""
        if "{{" in text:
            ports = self.ports if scope.parsed("ports") else None
            yield from template_mistakes(text, ports, scope.full_path("ports"))

    def _programs_by_path(self) -> Iterator[tuple[Path, Program]]:
        yield (), self
        yield from ((("sidecars", name), each) for name, each in self.sidecars.items())

    @cross_check
    def _host_network(self, scope: Scope) -> Violations:
        if self.network_mode == "host" and scope.valid(("network", "mode"), "image"):
            yield from port_rules.bridge_only_fields(self.ports, scope)

    @cross_check
    def _bridge_network(self, scope: Scope) -> Violations:
        mode, message = ("network", "mode"), "a process cannot join a bridge network"
        if self.network_mode != "bridge" or not scope.valid(mode, "image"):
            return
        if self.is_process(scope):
            yield mode, f"{message}; add an image, or use host"
            return
        for at, program in self._programs_by_path():
            if program.is_process(scope.at(*at)):
                yield at, f"{message}; give it an image, or set {scope.full_path(*mode)} to host"

    @cross_check
    def _hostname_needs_a_container(self, scope: Scope) -> Violations:
        programs = self._programs_by_path()
        if self.hostname and all(each.is_process(scope.at(*at)) for at, each in programs):
            yield "hostname", NEEDS_IMAGE

    @cross_check
    def _lookups_need_containers(self, scope: Scope) -> Violations:
        if any(each.is_process(scope.at(*at)) for at, each in self._programs_by_path()):
            message = "goes only with containers; give each program an image, or leave this out"
            yield from ((name, message) for name in self.lookup_fields)

    @cross_check
    def _own_sysctls(self, scope: Scope) -> Violations:
        programs = self._programs_by_path()
        if self.sysctls and all(each.is_process(scope.at(*at)) for at, each in programs):
            yield "sysctls", NEEDS_IMAGE
        elif self.network_mode == "host" and scope.valid("image", ("network", "mode")):
            message = "would change the node itself on the host's network; set it on the node"
            names = (name for name in self.sysctls or () if name.startswith("net."))
            yield from ((("sysctls", name), message) for name in names)

    @cross_check
    def _distinct_paths(self, scope: Scope) -> Violations:
        return clashing_mounts(self._programs_by_path(), scope)

    @cross_check
    def _volume_uses(self, scope: Scope) -> Violations:
        shared = self.shared_volume_names
        for at, program in self._programs_by_path():
            for index, use in enumerate(program.volumes):
                entry = (*at, "volumes", index)
                if use.slot_volume in shared and scope.valid(entry):
                    clash = f"{quoted(use.name or '')} is also a shared volume of this task"
                    yield (*entry, "name"), f"{clash}; add shared: true, or use another name"
                if use.sub_path and program.is_process(scope.at(*at)):
                    yield (*entry, "subPath"), NEEDS_IMAGE

    @cross_check
    def _known_templates(self, scope: Scope) -> Violations:
        yield from (("hostname", m) for m in self.template_mistakes(self.hostname or "", scope))
        steps = ((("init", index), step) for index, step in enumerate(self.init))
        for at, program in (*self._programs_by_path(), *steps):
            for path, text in program.templated_texts():
                yield from (((*at, *path), m) for m in self.template_mistakes(text, scope))

    @cross_check
    def _distinct_step_names(self, scope: Scope) -> Violations:
        holders: dict[str, Path] = {name: ("sidecars", name) for name in self.sidecars}
        for index, step in enumerate(self.init):
            name, at = _step_name(index, step), ("init", index)
            if scope.valid((*at, "name")) and (holder := holders.setdefault(name, at)) != at:
                taken = f"the name {quoted(name)} is already taken by {scope.full_path(*holder)}"
                yield (*at, "name") if step.name else at, f"{taken}; give the step another"

    @cross_check
    def _steps_of_a_process(self, scope: Scope) -> Violations:
        """A container would leave its mount points where the process needs its links."""
        message = "goes only with a task whose main program is a container; leave this out"
        for index, step in enumerate(self.init) if self.is_process(scope) else ():
            used = {"image": step.image, "entrypoint": step.entrypoint is not None}
            yield from ((("init", index, name), message) for name in used if used[name])

    @cross_check
    def _node_ports(self, scope: Scope) -> Violations:
        yield from port_rules.clashing_node_ports(self.ports, scope)
        if self.network_mode == "bridge":
            yield from port_rules.misleading_addresses(self.ports, scope)

    @cross_check
    def _checked_ports(self, scope: Scope) -> Violations:
        programs = self._programs_by_path()
        checks = {(*at, kind): c for at, each in programs for kind, c in each.checks.items()}
        return port_rules.uncheckable_ports(self.ports, checks, scope)


def _step_name(index: int, step: InitStep) -> str:
    return step.name or f"init-{index + 1}"
