"""The rules that compare fields, and the defaults that depend on other fields.

Each asks the report first whether its inputs were understood, so one mistake gives one message.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from covey.schemas.base import to_json
from covey.schemas.manifest.limits import MAX_SPEC_BYTES
from covey.schemas.manifest.models import (
    Check,
    Mode,
    Network,
    Port,
    Program,
    ServiceSpec,
    TaskTemplate,
)
from covey.schemas.manifest.reader.clashes import path_clashes, variable_clashes
from covey.schemas.manifest.reader.programs import (
    TASK,
    hostname_mistakes,
    network_mistakes,
    program_mistakes,
    programs_of,
)
from covey.schemas.manifest.reader.report import Findings, Report
from covey.schemas.manifest.reader.tree import Path
from covey.schemas.manifest.templates import template_mistakes
from covey.schemas.units import describe_size, format_duration
from covey.schemas.wording import quoted, suggest

_PORTS = (*TASK, "ports")
_MODE = ("spec", "mode")
_REPLICAS = ("spec", "replicas")
_RESTART = ("spec", "restart")
_DISCONNECT = ("spec", "disconnect")
_UPDATE = ("spec", "update")
_REGIONS = ("spec", "multiregion", "regions")

_NO_REPLICAS = "a global service runs one task on each eligible node; leave this out"
_DEFAULT_AFTER = {"wait": timedelta(hours=1), "fence": timedelta(minutes=1)}
_SHORTEST_FENCE = timedelta(seconds=1)


def settle(spec: ServiceSpec, report: Report) -> ServiceSpec:
    """The spec with its defaults applied. What contradicts itself goes into the report."""
    spec = _with_defaults(spec, report)
    if len(to_json(spec)) > MAX_SPEC_BYTES:
        limit = describe_size(MAX_SPEC_BYTES)
        report.add(("spec",), f"is larger than the limit of {limit} as JSON")
        return spec
    for rule in (
        _replicas,
        program_mistakes,
        network_mistakes,
        hostname_mistakes,
        variable_clashes,
        path_clashes,
        _templates,
        _ports,
        _checks,
        _endpoints,
        _timing,
        _disconnect,
        _surges,
        _canaries,
        _regions,
    ):
        for path, message in rule(spec, report):
            report.add(path, message)
    return spec


def _with_defaults(spec: ServiceSpec, report: Report) -> ServiceSpec:
    restart, disconnect = spec.restart, spec.disconnect
    spec = replace(spec, task=_task_with_defaults(spec.task))
    if restart.delay > restart.max_delay and not report.given((*_RESTART, "maxDelay")):
        spec = replace(spec, restart=replace(restart, max_delay=restart.delay))
    if disconnect.after is None and (after := _DEFAULT_AFTER.get(disconnect.policy)):
        spec = replace(spec, disconnect=replace(disconnect, after=after))
    return spec


def _task_with_defaults(task: TaskTemplate) -> TaskTemplate:
    def check_of(program: Program) -> Check | None:
        check = program.check
        if check and (check.http or check.tcp) and check.port is None and len(task.ports) == 1:
            return replace(check, port=next(iter(task.ports)))
        return check

    sidecars = {name: replace(each, check=check_of(each)) for name, each in task.sidecars.items()}
    network = Network(mode=task.network_mode)
    return replace(task, check=check_of(task), sidecars=sidecars, network=network)


def _replicas(spec: ServiceSpec, report: Report) -> Findings:
    if spec.mode is Mode.GLOBAL and spec.replicas is not None:
        yield _REPLICAS, _NO_REPLICAS


def _templates(spec: ServiceSpec, report: Report) -> Findings:
    ports = spec.task.ports if report.readable(_PORTS) else None
    for path, text in _templated_texts(spec):
        for message in template_mistakes(text, ports):
            yield path, message


def _templated_texts(spec: ServiceSpec) -> Iterator[tuple[Path, str]]:
    if spec.task.hostname:
        yield (*TASK, "hostname"), spec.task.hostname
    for index, region in enumerate(spec.multiregion.regions if spec.multiregion else ()):
        for name, value in region.env.items():
            yield (*_REGIONS, index, "env", name), value
    for at, program in programs_of(spec.task):
        for index, word in enumerate(program.entrypoint or ()):
            yield (*at, "entrypoint", index), word
        for index, word in enumerate(program.command):
            yield (*at, "command", index), word
        for name, value in program.env.items():
            yield (*at, "env", name), value
        for index, word in enumerate((program.check and program.check.command) or ()):
            yield (*at, "check", "command", index), word


def _ports(spec: ServiceSpec, report: Report) -> Findings:
    holders: dict[tuple[int, str], str] = {}
    for name, port in spec.task.ports.items():
        if port.host and report.sound((*_PORTS, name)):
            holder = holders.setdefault((port.host, port.protocol), name)
            if holder != name:
                message = f"{port.host}/{port.protocol} is already used by {quoted(holder)}"
                yield (*_PORTS, name, "host"), message


def _checks(spec: ServiceSpec, report: Report) -> Findings:
    for at, program in programs_of(spec.task):
        if program.check:
            yield from _check((*at, "check"), program.check, spec.task.ports, report)


def _check(at: Path, check: Check, ports: dict[str, Port], report: Report) -> Findings:
    at_port = (*at, "port")
    kinds = {"http": check.http, "tcp": check.tcp, "command": check.command}
    chosen = [kind for kind, value in kinds.items() if value or not report.sound((*at, kind))]
    if len(chosen) != 1:
        if report.sound(*((*at, kind) for kind in kinds)):
            yield at, "needs exactly one of http: PATH, tcp: true and command: [...]"
    elif chosen == ["command"]:
        if check.port is not None:
            yield at_port, "goes only with an http or tcp check"
    elif report.readable(_PORTS) and report.sound(at_port):
        if not ports:
            yield at, "needs a port; declare one, as in spec.task.ports: {http: {}}"
        elif check.port is None:
            if len(ports) > 1:
                yield at_port, f"is required when the task has several ports; {suggest('', ports)}"
        elif check.port not in ports:
            yield at_port, _no_such_port(check.port, ports)
        elif ports[check.port].protocol != "tcp":
            yield at_port, f"{quoted(check.port)} is a UDP port, and this check needs a TCP one"


def _endpoints(spec: ServiceSpec, report: Report) -> Findings:
    for name, endpoint in spec.endpoints.items():
        path = ("spec", "endpoints", name, "port")
        if endpoint.port not in spec.task.ports and report.readable(_PORTS) and report.sound(path):
            yield path, _no_such_port(endpoint.port, spec.task.ports)


def _no_such_port(name: str, ports: dict[str, Port]) -> str:
    advice = suggest(name, ports) if ports else "declare it under spec.task.ports"
    return f"the task has no port named {quoted(name)}; {advice}"


def _timing(spec: ServiceSpec, report: Report) -> Findings:
    restart, update = spec.restart, spec.update
    delay, max_delay = (*_RESTART, "delay"), (*_RESTART, "maxDelay")
    if restart.delay > restart.max_delay and report.sound(delay, max_delay):
        yield max_delay, f"must be at least delay, which is {format_duration(restart.delay)}"
    min_healthy, deadline = (*_UPDATE, "minHealthy"), (*_UPDATE, "deadline")
    if update.min_healthy >= update.deadline and report.sound(min_healthy, deadline):
        message = (
            f"minHealthy ({format_duration(update.min_healthy)}) must be shorter than deadline "
            f"({format_duration(update.deadline)}), or no deployment could succeed"
        )
        yield (deadline if report.given(deadline) else min_healthy), message


def _disconnect(spec: ServiceSpec, report: Report) -> Findings:
    policy, after, at_after = spec.disconnect.policy, spec.disconnect.after, (*_DISCONNECT, "after")
    if policy == "replace" and after is not None and report.sound((*_DISCONNECT, "policy")):
        yield at_after, "goes only with the policies wait and fence"
    if policy == "fence" and after is not None and after < _SHORTEST_FENCE:
        yield at_after, f"must be at least {format_duration(_SHORTEST_FENCE)} with fence"


def _surges(spec: ServiceSpec, report: Report) -> Findings:
    if spec.disconnect.policy == "fence":
        conflict = "would run two tasks in a slot, which disconnect.policy fence forbids"
    elif names := spec.task.volume_names:
        conflict = f"would run two tasks on the volume {quoted(min(names))}; leave this out"
    else:
        return
    if spec.update.order == "start-first":
        yield (*_UPDATE, "order"), f"start-first {conflict}"
    if spec.update.canaries:
        yield (*_UPDATE, "canaries"), f"canaries {conflict}"


def _canaries(spec: ServiceSpec, report: Report) -> Findings:
    canaries, path = spec.update.canaries, (*_UPDATE, "canaries")
    # Regions differ in size, and each uses no more canaries than it has slots.
    if (
        spec.replicas
        and canaries > spec.replicas
        and not spec.multiregion
        and report.sound(_MODE, _REPLICAS)
    ):
        yield path, f"must be at most replicas, which is {spec.replicas}"
    if spec.update.auto_promote and not canaries and report.sound(path):
        yield (*_UPDATE, "autoPromote"), "needs canaries to promote"


def _regions(spec: ServiceSpec, report: Report) -> Findings:
    seen: set[str] = set()
    for index, region in enumerate(spec.multiregion.regions if spec.multiregion else ()):
        if region.name in seen and report.sound((*_REGIONS, index, "name")):
            yield (*_REGIONS, index, "name"), f"{quoted(region.name)} is listed twice"
        seen.add(region.name)
        if spec.mode is Mode.GLOBAL and region.replicas is not None:
            yield (*_REGIONS, index, "replicas"), _NO_REPLICAS
