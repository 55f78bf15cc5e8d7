"""What a task needs its node to have, or to allow. A node lists what it offers."""

from enum import StrEnum

from .manifest import TaskTemplate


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
