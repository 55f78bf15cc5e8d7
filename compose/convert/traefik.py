"""Traefik's labels, as the tags of endpoints."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from covey.compose.convert.context import Context, Workload
from covey.compose.convert.networks import on_host_network
from covey.compose.convert.ports import container_ports, port_name
from covey.compose.convert.setting import Setting
from covey.schemas.errors import quoted

_LABEL = re.compile(r"(?i)traefik\.(http|tcp|udp)\.(routers|services|middlewares)\.([^.]+)\.(.+)")
_VERSION_1 = re.compile(r"(?i)traefik\.(?:[^.]+\.)?(?:frontend|backend|port)(?:\.|$)")
_OWN_PROVIDER = re.compile(r"@(?:docker|swarm)\b")
_PORT = "loadbalancer.server.port"
_REFERENCES = ("service", "middlewares", "chain.middlewares", "errors.service")

_Part = tuple[str, str, str]
"""A router, service or middleware: its protocol, its section and its name."""
_Parts = dict[_Part, dict[str, Setting]]
"""The labels of each part, by the option that they set, in lower case."""


class _Target(NamedTuple):
    number: int
    protocol: str


def is_traefik_label(key: str) -> bool:
    return key.lower().startswith("traefik.")


def traefik_labels(service: Setting) -> list[Setting]:
    """Empty if they turn Traefik off. A label under `deploy` wins over the container's."""
    labels = (*service["labels"].members(), *service["deploy"]["labels"].members())
    found = {each.key.lower(): each for each in labels if is_traefik_label(each.key)}
    enable = found.get("traefik.enable", Setting("true"))
    is_on = enable.text.lower() in ("true", "t", "1")
    return [found[key] for key in sorted(found)] if is_on else []


def add_endpoints(context: Context) -> None:
    everyones: _Parts = {}
    for workload in context.workloads.values():
        everyones |= _parts(traefik_labels(workload.service))
    for workload in context.workloads.values():
        # A sidecar's port is one of its main service's task.
        _add_endpoints(context, replace(workload, draft=context.main_of(workload).draft), everyones)


def _add_endpoints(context: Context, workload: Workload, everyones: _Parts) -> None:
    labels = traefik_labels(workload.service)
    if labels and workload.is_job:
        context.findings.ignore(labels[0], "a job gets no traffic")
    if workload.is_job or not _is_routed(context, labels):
        return
    parts = _parts(labels)
    for target, own in sorted(_by_target(context, workload, labels[0], parts).items()):
        endpoint = ("endpoints", f"traefik-{port_name(*target)}")
        workload.draft.put((*endpoint, "port"), _port(context, workload, target, labels[0]))
        workload.draft.append((*endpoint, "tags"), labels[0].holding("traefik.enable=true"))
        for tag in _tags(_with_middlewares(context, own, everyones | parts)):
            workload.draft.append((*endpoint, "tags"), tag)
        context.findings.note(
            labels[0],
            "Traefik's labels become an endpoint, which opens the port on the task's node; "
            "Traefik must poll Covey for them",
        )


def _is_routed(context: Context, labels: list[Setting]) -> bool:
    if old := next((each for each in labels if _VERSION_1.match(each.key)), None):
        context.findings.ignore(
            old,
            "Traefik 1's labels give no route; write traefik.http.routers.NAME.rule and "
            f"traefik.http.services.NAME.{_PORT} instead",
        )
        return False
    for label in labels:
        if not (
            _LABEL.match(label.key) or re.match(r"(?i)traefik\.(enable|docker|swarm)\b", label.key)
        ):
            context.findings.ignore(label, "every Traefik that polls Covey gets every route")
    sections = {section for _, section, _ in _parts(labels)}
    enabled = any(each.key.lower() == "traefik.enable" for each in labels)
    return bool(sections - {"middlewares"}) or (enabled and not sections)


def _parts(labels: list[Setting]) -> _Parts:
    parts: _Parts = {}
    for label in labels:
        if found := _LABEL.fullmatch(label.key):
            part = (found[1].lower(), found[2].lower(), found[3])
            parts.setdefault(part, {})[found[4].lower()] = label
    return parts


def _by_target(
    context: Context, workload: Workload, at: Setting, parts: _Parts
) -> dict[_Target, _Parts]:
    """An endpoint has one port, so each port gets its services and the routers that use them."""
    targets: dict[_Target, _Parts] = {}
    services = [part for part in parts if part[1] == "services"]
    routers = [part for part in parts if part[1] == "routers"]
    for part in (*services, *routers) or [("http", "", "")]:
        protocol, section, _ = part
        options, service = parts.get(part, {}), part
        if section == "routers":
            named = options.get("service", Setting(None))
            name = _OWN_PROVIDER.sub("", named.text)
            own = [each for each in services if each[0] == protocol]
            fitting = [each for each in own if each[2] == name or not name or "@" in name]
            if (name and "@" not in name and not fitting) or (not name and len(own) > 1):
                context.findings.refuse(
                    named or next(iter(options.values())),
                    "the router's service must be one that this service's own labels define, "
                    f"as with traefik.{protocol}.services.NAME.{_PORT}",
                )
                continue
            service = next(iter(fitting), part)
        port = parts.get(service, {}).get(_PORT, at.holding(None))
        if target := _target(context, workload, port, protocol):
            targets.setdefault(target, {})[part] = options
    return targets


def _target(context: Context, workload: Workload, port: Setting, kind: str) -> _Target | None:
    protocol = "udp" if kind == "udp" else "tcp"
    declared = [number for number, each in container_ports(workload.service) if each == protocol]
    if port.given and re.fullmatch("[0-9]{1,5}", port.text.strip()):
        return _Target(int(port.text), protocol)
    if port.given:
        context.findings.refuse(port, f"{quoted(port.text)} is not a port's number")
    elif declared:
        return _Target(declared[0], protocol)  # The lowest, as Traefik chooses.
    elif not _parts(traefik_labels(workload.service)):
        context.findings.ignore(port, "no label gives Traefik a router or a port")
    else:
        advice = f"add the label traefik.{kind}.services.{workload.name}.{_PORT}"
        context.findings.refuse(port, f"Covey cannot tell which port Traefik should use; {advice}")
    return None


def _port(context: Context, workload: Workload, target: _Target, at: Setting) -> Setting:
    """The name of a port that Traefik can reach, which is declared if there is none."""
    key = "host" if on_host_network(context, workload.service) else "container"
    for port in Setting(workload.draft.get("task.ports")).members():
        same = (port[key].value, port["protocol"].value or "tcp") == target
        if same and port["address"].text in ("", "0.0.0.0"):
            return at.holding(port.key)
    name = port_name(*target)
    if name in (workload.draft.get("task.ports") or ()):
        name += "-traefik"
    fields = {key: target.number} | ({"protocol": "udp"} if target.protocol == "udp" else {})
    workload.draft.put(("task", "ports", name), at.holding(fields))
    return at.holding(name)


def _with_middlewares(context: Context, own: _Parts, known: _Parts) -> _Parts:
    """In Docker a middleware serves every service. An endpoint needs its own copy."""
    found, waiting = dict(own), list(own)
    while waiting:
        user = waiting.pop()
        options = found[user]
        label = options.get("middlewares") or options.get("chain.middlewares") or Setting(None)
        for name in _OWN_PROVIDER.sub("", label.text).replace(" ", "").split(","):
            part = (user[0], "middlewares", name)
            if part in known and part not in found:
                found[part] = known[part]
                waiting.append(part)
            elif name and "@" not in name and part not in known:
                context.findings.note(
                    label,
                    f"no label in these files defines the middleware {quoted(name)}, so Traefik "
                    f"disables this router; define it here, or in a file and write {name}@file",
                )
    return found


def _tags(parts: _Parts) -> Iterator[Setting]:
    """The endpoint gives the port, so no tag does."""
    bare = {part for part, options in parts.items() if list(options) == [_PORT]}
    for (protocol, _, _), options in sorted(parts.items()):
        for option, label in sorted(options.items()):
            value = _OWN_PROVIDER.sub("", label.text) if option in _REFERENCES else label.text
            if option == "loadbalancer.sticky":  # As Traefik 2.0 took it.
                yield label.holding(f"{label.key}.cookie={value}")
            elif option == _PORT and len(options) == 1 and protocol == "http":
                # A default, which keeps the service there for whatever names it.
                yield label.holding(f"{label.key[: -len(_PORT)]}loadbalancer.passhostheader=true")
            elif (
                option == "service" and protocol != "http" and (protocol, "services", value) in bare
            ):
                continue  # The router then uses the endpoint's addresses.
            elif option != _PORT:
                yield label.holding(f"{label.key}={' '.join(value.splitlines()).strip()}")
