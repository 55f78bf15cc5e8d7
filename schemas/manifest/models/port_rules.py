"""Finds the ports of a task that clash, do not suit its network, or cannot be checked."""

from collections.abc import Mapping

from covey.schemas.errors import quoted, suggest
from covey.schemas.manifest.models.check import Check
from covey.schemas.manifest.models.network import Port
from covey.schemas.manifest.rules import Path, Scope, Violations

_Ports = Mapping[str, Port]


def no_such_port(ports: _Ports, name: str, scope: Scope) -> str:
    declare = f"declare it under {scope.full_path('ports')}"
    advice = suggest(name, ports) if ports else declare
    return f"the task has no port named {quoted(name)}; {advice}"


def bridge_only_fields(ports: _Ports, scope: Scope) -> Violations:
    """For a task on the host's network."""
    needs_bridge = "goes only with containers on a bridge network; on the host's"
    for name, port in ports.items():
        if port.container not in (None, port.host) and scope.valid(("ports", name)):
            template = quoted("{{.Ports." + name + "}}")
            advice = f"set host: {port.container}, or listen on {template}"
            yield ("ports", name, "container"), f"{needs_bridge}, {advice}"
        if port.address:
            advice = 'the program chooses where it listens, such as on "{{.Node.Address}}"'
            yield ("ports", name, "address"), f"{needs_bridge}, {advice}"


def clashing_node_ports(ports: _Ports, scope: Scope) -> Violations:
    """Fixed host ports and published ports are both ports of a node."""
    holders: dict[str, str] = {}
    for name, port in ports.items():
        for key, number in (("host", port.fixed), ("publish", port.published)):
            if not (number and scope.valid(("ports", name))):
                continue
            if holders.get(number) == name:
                advice = "leave out host, or publish another number"
                yield ("ports", name, key), f"{number} is also the host port; {advice}"
            elif (holder := holders.setdefault(number, name)) != name:
                yield ("ports", name, key), f"{number} is already used by {quoted(holder)}"


def misleading_addresses(ports: _Ports, scope: Scope) -> Violations:
    """`address` must not seem to keep a published port to one address."""
    for name, port in ports.items():
        misleads = port.publish and port.address and not port.host
        if misleads and scope.valid(("ports", name)):
            message = "does not limit publish, which opens the port on every node's addresses"
            advice = f"for {port.address} alone, write host in place of publish"
            yield ("ports", name, "address"), f"{message}; {advice}"


def uncheckable_ports(ports: _Ports, checks: Mapping[Path, Check], scope: Scope) -> Violations:
    for at_check, check in checks.items():
        at_port = (*at_check, "port")
        if check.methods(scope.at(*at_check)) not in (["http"], ["tcp"]):
            continue
        if not (scope.parsed("ports") and scope.valid(at_port)):
            continue
        if not ports:
            example = scope.full_path("ports") + ": {http: {}}"
            yield at_check, f"needs a port; declare one, as in {example}"
        elif check.port is None:
            if len(ports) > 1:
                advice = suggest("", ports)
                yield at_port, f"is required when the task has several ports; {advice}"
        elif check.port not in ports:
            yield at_port, no_such_port(ports, check.port, scope)
        elif ports[check.port].protocol != "tcp":
            yield at_port, f"{quoted(check.port)} is a UDP port, and this check needs a TCP one"
