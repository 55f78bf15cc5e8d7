"""Which container options reach beyond the container, and so need a node that allows privileged.

Each rule lists what is harmless, so that anything unforeseen needs the permission.
"""

import re
from collections.abc import Mapping

from covey.schemas.manifest.models.container import Logging
from covey.schemas.manifest.models.program import Program

_CONFINING = ("no-new-privileges=true", "apparmor=docker-default", "writable-cgroups=false")
_HARMLESS_ULIMITS = {"rtprio": 0, "nice": 20, "memlock": 64 * 2**20}
"""Above these, a program can starve the node of CPU or of memory. A `nice` of 20 is niceness 0."""
_OWN_SOCKETS = (
    r"net\.(core\.somaxconn|unix\.max_dgram_qlen|ipv6\.bindv6only|ipv4\.("
    r"(tcp|udp|icmp)_(?!\w*congestion_control)\w+|ping_group_range"
    r"|ip_(local_port_range|local_reserved_ports|unprivileged_port_start)))"
)
"""The others can forward or forge packets, load modules or, on some kernels, change the node."""
_PLAIN_TAG = r"(?:[^{]|\{\{ *\.(?:(?:Image)?(?:ID|FullID|Name)|DaemonName) *\}\})*+"
"""A tag is a Go template, which the Engine itself runs."""


def loosens_confinement(program: Program) -> bool:
    return bool(
        program.privileged
        or program.capabilities.add
        or program.devices
        or program.pid
        or any(option not in _CONFINING for option in program.security_opt or ())
        or _can_starve_the_node(program)
        or (program.logging and _reaches_the_node(program.logging))
    )


def has_unsafe_sysctls(sysctls: Mapping[str, str]) -> bool:
    return not all(_is_safe(name, value) for name, value in sysctls.items())


def _is_safe(name: str, value: str) -> bool:
    if name.endswith(".disable_ipv6"):
        return value == "1"  # The rules behind allowFrom are for IPv4.
    return not name.startswith("net.") or bool(re.fullmatch(_OWN_SOCKETS, name))


def _can_starve_the_node(program: Program) -> bool:
    """Locked memory counts towards `limits.memory`, which then bounds it."""
    return any(
        limit.exceeds(_HARMLESS_ULIMITS[name])
        for name, limit in (program.ulimits or {}).items()
        if name in _HARMLESS_ULIMITS and not (name == "memlock" and program.limits.memory)
    )


def _reaches_the_node(logging: Logging) -> bool:
    """A driver runs in the Engine, with the node's network, sockets, files and credentials."""
    if not (logging.is_local or logging.driver == "none"):
        return True
    return not re.fullmatch(_PLAIN_TAG, logging.options.get("tag", ""))
