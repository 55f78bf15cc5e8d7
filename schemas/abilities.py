"""What a task needs its node to have, or to allow. A node lists what it offers."""

from enum import StrEnum
from typing import NamedTuple, Self

from .manifest import TaskTemplate
from .node import Node


class Permission(StrEnum):
    """Each amounts to root on the node, so an agent allows it only when told to."""

    PROCESS = "process"
    HOST_PATHS = "host-paths"
    HOST_NETWORK = "host-network"
    PRIVILEGED = "privileged"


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
        if program.privileged or program.capabilities.add:
            needed.add(Permission.PRIVILEGED)
    return frozenset(needed)


class Abilities(NamedTuple):
    """All that one task needs. The permission to run processes shows as their driver."""

    drivers: frozenset[str] = frozenset()
    permissions: frozenset[str] = frozenset()

    @classmethod
    def needed_by(cls, template: TaskTemplate, namespace: str | None) -> Self:
        return cls(drivers_needed(template), permissions_needed(template) - {Permission.PROCESS})

    def offered_by(self, node: Node) -> bool:
        status = node.status
        return self.drivers.issubset(status.drivers) and self.permissions.issubset(status.allows)

    @property
    def advice(self) -> str:
        """A sentence on how to get a node that offers them."""
        allow = ",".join(sorted(self.permissions | (self.drivers & {Permission.PROCESS})))
        flag = f" with `--allow {allow}`" if allow else ""
        engine = " on a machine with a Docker Engine" if "docker" in self.drivers else ""
        return f"Start an agent{flag}{engine}."
