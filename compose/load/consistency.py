"""Checks that the parts of a merged project fit together, and drops those that do not."""

from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import cast

from covey.compose.load.findings import Findings
from covey.compose.load.shapes import NATIVE_EXTENSION
from covey.compose.load.values import Value
from covey.schemas.errors import closest, one_of, quoted, shortened
from covey.schemas.manifest.rules import Path as KeyPath

_SAME_SETTING = {
    "scale": ("deploy", "replicas"),
    "cpus": ("deploy", "resources", "limits", "cpus"),
    "mem_limit": ("deploy", "resources", "limits", "memory"),
    "pids_limit": ("deploy", "resources", "limits", "pids"),
    "mem_reservation": ("deploy", "resources", "reservations", "memory"),
}
_SOURCES = {"secrets": ("file", "environment"), "configs": ("file", "environment", "content")}
_TESTS = ("CMD", "CMD-SHELL", "NONE")
_MOST_COMPARED = 200


def check(project: Value, inactive: Mapping[str, Value], findings: Findings) -> None:
    services: dict[str, Value] = project.get("services") or {}
    for at, service in project.matches("services", "*"):
        _check_service(service, at, findings)
        for section, name, path, use in _references(service):
            defined: dict[str, Value] = project.get(section) or {}
            if name not in defined:
                advice = f"add it to the top-level {section}"
                if section == "volumes" and "/" in name:
                    advice = "start a path with ./"
                _undefined(section[:-1], name, defined, advice, use, (*at, *path), findings)
            elif defined[name].dropped:
                use.drop()
        for path, use in service.matches("depends_on", "*"):
            name, where = str(path[-1]), (*at, "depends_on")
            if name in inactive:
                if use.get("required") is not False:
                    profiles = one_of(each.written for each in inactive[name].find("profiles", "*"))
                    message = f"{_shown(name, use)} is only in the profile {profiles}; "
                    message += "choose that with --profile, or write required: false"
                    findings.reject(use, where, message)
            elif name not in services:
                _undefined("service", name, services, "define it", use, where, findings)
            elif services[name].dropped:
                use.drop()
    _check_cycles(services, findings)
    _check_resources(project, findings)


def _references(service: Value) -> Iterator[tuple[str, str, KeyPath, Value]]:
    """The section and name of each top-level thing that a service uses, and where it does."""
    for section in ("networks", "models"):
        for path, use in service.matches(section, "*"):
            yield section, str(path[-1]), path[:-1], use
    for pattern in (("volumes",), ("secrets",), ("configs",), ("build", "secrets")):
        for path, use in service.matches(*pattern, "*"):
            if use.get("source") and use.get("type") == ("volume" if "volumes" in path else None):
                yield pattern[-1], use.get("source"), path, use


def _shown(name: str, use: Value) -> str:
    written = use.fields.get("source", use).written
    return quoted(written if "$" in written else name)


def _undefined(
    kind: str,
    name: str,
    defined: Collection[str],
    advice: str,
    use: Value,
    at: KeyPath,
    findings: Findings,
) -> None:
    if not findings.incomplete:
        if len(defined) <= _MOST_COMPARED and (meant := closest(name, defined)):
            advice = f"did you mean {quoted(meant)}?"
        findings.problem(use.origin, at, f"the {kind} {_shown(name, use)} is not defined; {advice}")
    use.drop()


def _check_service(service: Value, at: KeyPath, findings: Findings) -> None:
    given = {key for key, value in service.fields.items() if value.data != ""}
    if not given & {"image", "build", "provider", NATIVE_EXTENSION} and not findings.incomplete:
        if image := service.fields.get("image"):
            findings.reject(image, (*at, "image"), f"{image.shown} is empty; name an image")
        else:
            findings.problem(service.origin, at, "has neither an image nor a build; add one")
    if service.get("network_mode") and service.get("networks"):
        message = "cannot go with network_mode; remove one of the two"
        findings.reject(service.fields["networks"], (*at, "networks"), message)
    for key, path in _SAME_SETTING.items():
        one, other = service.get(key), service.get(*path)
        unsaid = (None,) if key == "scale" else (None, 0, "0")
        if one not in unsaid and other not in unsaid and one != other:
            message = f"differs from {'.'.join(path)}; remove one of the two"
            findings.reject(service.fields[key], (*at, key), message)
    for path, test in service.matches("healthcheck", "test"):
        if test.entries and test.entries[0].data not in _TESTS:
            findings.reject(test, (*at, *path), f"must start with {one_of(_TESTS)}")
    for path, inline in service.matches("build", "dockerfile_inline"):
        if inline.data and service.get("build", "dockerfile"):
            findings.reject(inline, (*at, *path), "cannot go with dockerfile; remove one")
    for path, mount in service.matches("volumes", "*"):
        source = mount.fields.get("source")
        if source and source.dropped:
            mount.drop()
        elif mount.get("type") == "bind" and not mount.get("source"):
            findings.reject(mount, (*at, *path), "a bind needs a source; give its path")


def _check_cycles(services: Mapping[str, Value], findings: Findings) -> None:
    graph = {
        name: [str(path[-1]) for path, _ in service.matches("depends_on", "*")]
        for name, service in services.items()
    }
    while True:
        try:
            return TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = cast(list[str], error.args[1])[::-1]
        message = f"is part of a cycle, {shortened(' -> '.join(cycle))}; remove one dependency"
        use = services[cycle[0]].fields["depends_on"].fields[cycle[1]]
        findings.reject(use, ("services", cycle[0], "depends_on"), message)
        # One message for these services is enough, and keeps the search short.
        for name in cycle:
            graph[name] = []


def _check_resources(project: Value, findings: Findings) -> None:
    for section, sources in _SOURCES.items():
        for at, resource in project.matches(section, "*"):
            given = [key for key in sources if key in resource.fields]
            if len(given) > 1:
                message = f"cannot go with {given[0]}; remove one of the two"
                findings.reject(resource.fields[given[1]], (*at, given[1]), message)
            elif given and given != ["content"] and resource.get(given[0]) == "":
                empty = resource.fields[given[0]]
                findings.reject(empty, (*at, given[0]), f"{empty.shown} is empty; give it a value")
            elif not (given or resource.get("external") or resource.get("driver")):
                needed = one_of([*sources, "external: true"])
                findings.problem(resource.origin, at, f"has no source; add {needed}")
    for at, volume in project.matches("volumes", "*"):
        for key in ("driver", "driver_opts", "labels") if volume.get("external") else ():
            if volume.get(key):
                message = "cannot go with external, since the volume is made elsewhere; remove it"
                findings.reject(volume.fields[key], (*at, key), message)
