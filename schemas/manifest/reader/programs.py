"""The rules that compare a program's fields. They hold for the main one and for sidecars alike."""

from collections.abc import Iterator

from covey.schemas.manifest.field_types import fields_of
from covey.schemas.manifest.models import Program, ServiceSpec, TaskTemplate
from covey.schemas.manifest.reader.report import Findings, Report
from covey.schemas.manifest.reader.tree import Path
from covey.schemas.units import format_size
from covey.schemas.wording import quoted

TASK = ("spec", "task")

_NETWORK_MODE = (*TASK, "network", "mode")
_CONTAINER_ONLY = ("entrypoint", "pull", "pullSecret", "readOnly", "capabilities", "privileged")
_NEEDS_IMAGE = "goes only with a container; add an image, or leave this out"
_LEAST_CONTAINER_MEMORY = 6 * 2**20


def programs_of(task: TaskTemplate) -> Iterator[tuple[Path, Program]]:
    for name, program in task.programs.items():
        yield (TASK if name is None else (*TASK, "sidecars", name)), program


def is_process(at: Path, program: Program, report: Report) -> bool:
    """False too where it may have been meant as a container."""
    return bool(program.command) and not program.image and report.sound((*at, "image"))


def program_mistakes(spec: ServiceSpec, report: Report) -> Findings:
    for at, program in programs_of(spec.task):
        for rule in (_runnable, _container_fields, _limits, _capabilities, _either_or):
            yield from rule(at, program, report)


def _runnable(at: Path, program: Program, report: Report) -> Findings:
    command = (*at, "command")
    if not (program.image or program.command) and report.sound(command, (*at, "image")):
        if report.given(command):
            yield command, "must name a program to run"
        else:
            yield command, "is required, unless there is an image"


def _container_fields(at: Path, program: Program, report: Report) -> Findings:
    if not is_process(at, program, report):
        return
    plain = Program()
    for alias in _CONTAINER_ONLY:
        name = fields_of(Program)[alias].name
        if getattr(program, name) != getattr(plain, name):
            yield (*at, alias), _NEEDS_IMAGE


def _limits(at: Path, program: Program, report: Report) -> Findings:
    limits, reserved = program.limits, program.resources
    if 0 < limits.cpu < reserved.cpu:
        yield (*at, "limits", "cpu"), f"must be at least resources.cpu, which is {reserved.cpu:g}"
    memory = (*at, "limits", "memory")
    if 0 < limits.memory < reserved.memory:
        yield memory, f"must be at least resources.memory, which is {format_size(reserved.memory)}"
    elif program.image and 0 < limits.memory < _LEAST_CONTAINER_MEMORY:
        yield memory, f"must be at least {format_size(_LEAST_CONTAINER_MEMORY)} for a container"


def _capabilities(at: Path, program: Program, report: Report) -> Findings:
    for index, name in enumerate(program.capabilities.drop):
        if name and name in program.capabilities.add:
            yield (*at, "capabilities", "drop", index), f"{name} is also under add; choose one"


def _either_or(at: Path, program: Program, report: Report) -> Findings:
    for kind, uses in (("secrets", program.secrets), ("configs", program.configs)):
        for index, use in enumerate(uses):
            entry = (*at, kind, index)
            if bool(use.env) == bool(use.file) and report.sound(entry):
                yield entry, "needs exactly one of env: VARIABLE and file: PATH"
            elif use.env and use.mode is not None and report.sound(entry):
                yield (*entry, "mode"), "goes only with file: PATH; a variable has no permissions"
    for index, volume in enumerate(program.volumes):
        entry = (*at, "volumes", index)
        if bool(volume.name) == bool(volume.host) and report.sound(entry):
            yield entry, "needs exactly one of name: NAME, for the slot's own, and host: PATH"


def hostname_mistakes(spec: ServiceSpec, report: Report) -> Findings:
    programs = programs_of(spec.task)
    if spec.task.hostname and all(is_process(at, program, report) for at, program in programs):
        yield (*TASK, "hostname"), _NEEDS_IMAGE


def network_mistakes(spec: ServiceSpec, report: Report) -> Findings:
    task = spec.task
    if not report.sound(_NETWORK_MODE, (*TASK, "image")):
        return
    if task.network_mode == "host":
        for name, port in task.ports.items():
            path = (*TASK, "ports", name)
            if port.container not in (None, port.host) and report.sound(path):
                message = (
                    "goes only with containers on a bridge network; on the host's, set "
                    f"host: {port.container}, or listen on {quoted('{{.Ports.' + name + '}}')}"
                )
                yield (*path, "container"), message
            if port.address:
                message = (
                    "goes only with containers on a bridge network; on the host's, the program "
                    f"chooses where it listens, such as on {quoted('{{.Node.Address}}')}"
                )
                yield (*path, "address"), message
        return
    for at, program in programs_of(task):
        if is_process(at, program, report):
            message = "a process cannot join a bridge network"
            if at == TASK:
                yield _NETWORK_MODE, f"{message}; add an image, or use host"
                return
            yield at, f"{message}; give it an image, or set spec.task.network.mode to host"
