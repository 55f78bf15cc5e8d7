"""What a task needs its node to have, to allow or to enforce. A node lists what it offers."""

from collections.abc import Collection, Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple, Self

from covey.schemas.errors import quoted, suggest
from covey.schemas.manifest.confinement import has_unsafe_sysctls, loosens_confinement
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.manifest.values import COMMON_SIGNALS
from covey.schemas.names import check_name
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.node import Node, NodeStatus


class Permission(StrEnum):
    """Each permission amounts to root on the node, so an agent allows it only when told to."""

    PROCESS = "process"
    HOST_PATHS = "host-paths"
    HOST_NETWORK = "host-network"
    PRIVILEGED = "privileged"


class Restriction(StrEnum):
    """What every node enforces on a container, and only some on a process."""

    LIMITS = "limits"
    READ_ONLY = "readOnly volumes"


class Feature(StrEnum):
    """What an agent that awaits its upgrade would get wrong, so newer ones declare it."""

    JOBS = "jobs"
    INIT = "init"
    STACKS = "stacks"


def parse_allows(text: str) -> frozenset[str]:
    """The grants of `--allow`, each `PERMISSION` or `PERMISSION:NAMESPACE`."""
    known = [*map(str, Permission), "all"]
    allows: set[str] = set()
    scoped = ""
    for item in filter(None, map(str.strip, text.split(","))):
        name, colon, namespace = map(str.strip, item.partition(":"))
        if name not in known:
            repeat = f"for one more namespace, write {scoped}:{name}, or " if scoped else ""
            advice = suggest(name, known) if colon else repeat + suggest(name, known)
            raise ValueError(f"{quoted(name)} is nothing that can be allowed; {advice}")
        if colon and not namespace:
            raise ValueError(f"{quoted(item)} names no namespace; write {name}:NAMESPACE")
        scope, scoped = (f":{check_name(namespace)}", name) if colon else ("", "")
        allows.update(f"{each}{scope}" for each in (Permission if name == "all" else [name]))
    return frozenset(allows)


def grants_of(permission: str, namespace: str | None) -> tuple[str, str]:
    """The two grants that would give the permission to the namespace."""
    return permission, f"{permission}:{namespace}"


def granted(allows: Collection[str], namespace: str | None) -> frozenset[Permission]:
    return frozenset(
        each for each in Permission if any(grant in allows for grant in grants_of(each, namespace))
    )


def grants_on(status: NodeStatus) -> tuple[str, ...]:
    """A node that has the process driver allows it to all, unless it names namespaces for it."""
    process = Permission.PROCESS.value
    if process in status.drivers and not any(each.startswith(process) for each in status.allows):
        return (*status.allows, process)
    return status.allows


def restrictions_on(status: NodeStatus) -> Iterator[Restriction]:
    """The restrictions that the node accepts on a process."""
    if status.enforces_limits or status.best_effort:
        yield Restriction.LIMITS
    if status.enforces_read_only or status.best_effort:
        yield Restriction.READ_ONLY


def drivers_needed(template: TaskTemplate) -> frozenset[str]:
    return frozenset(program.driver for program in template.programs.values())


def permissions_needed(template: TaskTemplate) -> frozenset[Permission]:
    needed: set[Permission] = set()
    for program in template.programs.values():
        if not program.image:
            needed.add(Permission.PROCESS)
        elif template.network_mode == "host":
            needed.add(Permission.HOST_NETWORK)
        if any(use.host for use in program.volumes):
            needed.add(Permission.HOST_PATHS)
        if loosens_confinement(program):
            needed.add(Permission.PRIVILEGED)
    if has_unsafe_sysctls(template.sysctls or {}):
        needed.add(Permission.PRIVILEGED)
    return frozenset(needed)


def restrictions_needed(template: TaskTemplate) -> frozenset[Restriction]:
    needed: set[Restriction] = set()
    for program in template.programs.values():
        if not program.image and (program.limits.cpu or program.limits.memory):
            needed.add(Restriction.LIMITS)
        if not program.image and any(use.read_only for use in program.volumes):
            needed.add(Restriction.READ_ONLY)
    return frozenset(needed)


def features_needed(template: TaskTemplate, *, for_run: bool) -> frozenset[Feature]:
    """Unlike a capability, a feature does not choose a global service's nodes. Its tasks wait."""
    needs = {
        Feature.JOBS: for_run,
        Feature.INIT: bool(template.init),
        Feature.STACKS: any(_stack_fields(template)),
    }
    return frozenset(feature for feature, needed in needs.items() if needed)


def _stack_fields(template: TaskTemplate) -> Iterator[object]:
    """The values of the fields that only an agent with `Feature.STACKS` acts on."""
    yield template.sysctls
    yield template.lookup_fields or template.network.join
    yield (template.stop.signal or "SIGTERM").removeprefix("SIG") not in COMMON_SIGNALS
    for program in (template, *template.sidecars.values()):
        yield program.container_options
        yield program.readiness or (program.check and (program.check.tls or program.check.headers))
        yield from (use.shared or use.sub_path for use in program.volumes)
        yield from (use.directory or use.owner for _, use in program.secrets_and_configs())


class NodeCapabilities(NamedTuple):
    """The drivers, permissions and restrictions that one task needs of its node."""

    drivers: frozenset[str] = frozenset()
    permissions: frozenset[Permission] = frozenset()
    namespace: str | None = None
    """The namespace that the permissions must be granted to."""
    restrictions: frozenset[Restriction] = frozenset()

    @classmethod
    def needed_by(cls, template: TaskTemplate, namespace: str | None) -> Self:
        permissions = permissions_needed(template)
        grantee = namespace if permissions else None
        return cls(drivers_needed(template), permissions, grantee, restrictions_needed(template))

    def offered_by(self, node: Node) -> bool:
        status = node.status
        return (
            self.drivers.issubset(status.drivers)
            and self.permissions <= granted(grants_on(status), self.namespace)
            and self.restrictions.issubset(restrictions_on(status))
        )

    def named(self) -> list[str]:
        """A phrase for each capability, to follow the word "needs"."""
        return [
            *(f"the {driver} driver" for driver in sorted(self.drivers)),
            *(f"permission for {each}" for each in sorted(self.permissions - self.drivers)),
            *(f"a node that enforces {each} on processes" for each in sorted(self.restrictions)),
        ]

    def advice_for(self, nodes: Iterable[Node]) -> str:
        """What to do so that a node offers them, given the nodes that do not."""
        nodes = sorted(nodes, key=lambda node: node.metadata.name)
        for node in nodes:
            for driver in sorted(self.drivers.difference(node.status.drivers)):
                if problem := node.status.driver_problems.get(driver):
                    return f"On {node.metadata.name}: {problem.rstrip('.')}."
        by_namespace = any(":" in grant for node in nodes for grant in node.status.allows)
        scoped = by_namespace or self.namespace not in (None, DEFAULT_NAMESPACE)
        scope = f":{self.namespace}" if scoped else ""
        allow = ",".join(f"{each}{scope}" for each in sorted(self.permissions))
        flag = f" with `--allow {allow}`" if allow else ""
        has_engine = any("docker" in node.status.drivers for node in nodes)
        wants_engine = "docker" in self.drivers and not has_engine
        engine = " on a machine with a Docker Engine" if wants_engine else ""
        how = ", as root on Linux" if self.restrictions else ""
        return f"Start an agent{flag}{engine}{how}."
