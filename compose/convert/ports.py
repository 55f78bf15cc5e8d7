"""Published ports. Each is named after the container's port, so its name outlasts an edit."""

import re
from collections import Counter
from typing import Any

from covey.compose.convert.context import Context, Workload
from covey.compose.convert.names import normalised
from covey.compose.convert.networks import on_host_network
from covey.compose.convert.setting import Setting

MAX_PORTS = 256
_EVERY_ADDRESS = "0.0.0.0"


def add_ports(context: Context, workload: Workload) -> None:
    service = workload.service
    if on_host_network(context, service):
        entries = _listening(service)
    else:
        entries = _published(context, workload)
    if len(entries) > MAX_PORTS:
        context.findings.refuse(
            service["ports"] or service["expose"],
            f"has more than the limit of {MAX_PORTS} ports, counting each of a range; "
            "publish fewer, or use network_mode: host and leave them out",
        )
        return
    used = Counter[str]()
    for entry, port in entries:
        number = port.get("container") or port["host"]
        name = port_name(number, port.get("protocol", "tcp"))
        name = normalised(entry["name"].text) if entry["name"] else name
        used[name] += 1
        unique = name if used[name] == 1 else normalised(f"{name}-{used[name]}")
        workload.draft.put(("task", "ports", unique), entry.holding(port))


def port_name(number: int, protocol: str) -> str:
    return f"{protocol}-{number}"


def container_ports(service: Setting) -> dict[tuple[int, str], Setting]:
    """By number and protocol, each port that `ports` or `expose` says the container listens on."""
    found = {(each["target"].value, _protocol(each)): each for each in service["ports"]}
    for entry in service["expose"]:
        if exposed := re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?(?:/(\w+))?", entry.text):
            first, last, protocol = exposed.groups("")
            for number in range(int(first), int(last or first) + 1)[: MAX_PORTS + 1]:
                found.setdefault((number, protocol.lower() or "tcp"), entry)
    return dict(sorted(item for item in found.items() if item[0][0]))


def _listening(service: Setting) -> list[tuple[Setting, dict[str, Any]]]:
    """On the host's network nothing is forwarded, but only declared ports are reached by name."""
    return [
        (entry, {"host": number} | _unless_tcp(protocol))
        for (number, protocol), entry in container_ports(service).items()
    ]


def _published(context: Context, workload: Workload) -> list[tuple[Setting, dict[str, Any]]]:
    found: dict[tuple[Any, ...], tuple[Setting, dict[str, Any]]] = {}
    for entry in sorted((each for each in workload.service["ports"] if each["target"]), key=_order):
        first, _, last = entry["published"].text.partition("-")
        if last and last != first:
            context.findings.note(entry, f"only {first}, the first of the range, is opened")
        number, address = int(first or 0), _address(entry)
        port: dict[str, Any] = {"container": entry["target"].value}
        if address or not number or entry["mode"].text == "host" or workload.is_job:
            port |= ({"host": number} if number else {}) | {"address": address or _EVERY_ADDRESS}
        else:
            port["publish"] = number
        port |= _unless_tcp(_protocol(entry))
        _, kept = found.setdefault((port["container"], _protocol(entry), number), (entry, port))
        if kept != port and ":" in address:
            context.findings.ignore(entry, "a port has one address, and its IPv4 one is used")
        elif kept != port:
            context.findings.refuse(
                entry, f"port {number} can be opened only once, on one address or all; keep one"
            )
    return list(found.values())


def _order(entry: Setting) -> tuple[Any, ...]:
    address, published = _address(entry), entry["published"].text
    target = entry["target"].value
    return target, _protocol(entry), len(published), published, ":" in address, address


def _address(entry: Setting) -> str:
    """Empty for every address."""
    address = entry["host_ip"].text.strip("[]")
    return "" if address in (_EVERY_ADDRESS, "::") else address


def _protocol(entry: Setting) -> str:
    return entry["protocol"].text.lower() or "tcp"


def _unless_tcp(protocol: str) -> dict[str, str]:
    return {} if protocol == "tcp" else {"protocol": protocol}
