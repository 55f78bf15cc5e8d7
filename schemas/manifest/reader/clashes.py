"""Two things that a program would find under one variable, or at one path."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from covey.schemas.manifest.models import Program, ServiceSpec
from covey.schemas.manifest.reader.programs import TASK, programs_of
from covey.schemas.manifest.reader.report import Findings, Report, format_path
from covey.schemas.manifest.reader.tree import Path
from covey.schemas.manifest.templates import volume_variable
from covey.schemas.wording import quoted

_TASK_DIR = PurePosixPath("/covey/task")


class _Target(NamedTuple):
    at: Path
    source: tuple[str, str | None, str | None]
    holds_others: bool
    """Only a container's volume can have something else mounted inside it."""


def variable_clashes(spec: ServiceSpec, report: Report) -> Findings:
    for at, program in programs_of(spec.task):
        setters: dict[str, Path] = {
            volume_variable(use.name): (*at, "volumes", index)
            for index, use in enumerate(program.volumes)
            if use.name
        }
        for name, path in _variables(spec, at, program):
            first = setters.setdefault(name, path)
            # A region's value is meant to take the place of the task's.
            if first != path and not first[-2] == path[-2] == "env":
                yield path, f"the variable {quoted(name)} is already set by {format_path(first)}"


def _variables(spec: ServiceSpec, at: Path, program: Program) -> Iterator[tuple[str, Path]]:
    for name in program.env:
        yield name, (*at, "env", name)
    for kind, uses in (("secrets", program.secrets), ("configs", program.configs)):
        for index, use in enumerate(uses):
            if use.env:
                yield use.env, (*at, kind, index, "env")
    if at == TASK and spec.multiregion:
        for index, region in enumerate(spec.multiregion.regions):
            for name in region.env:
                yield name, ("spec", "multiregion", "regions", index, "env", name)


def path_clashes(spec: ServiceSpec, report: Report) -> Findings:
    """A container's own files are its own affair. The task's directory is shared by all."""
    shared: dict[PurePosixPath, _Target] = {}
    for at, program in programs_of(spec.task):
        if not report.sound((*at, "image")):
            continue
        own: dict[PurePosixPath, _Target] = {}
        for text, target in _targets(at, program):
            path = _TASK_DIR / (text if program.image else text.lstrip("/"))
            first = own.setdefault(path, target)
            if first is target and path.is_relative_to(_TASK_DIR):
                earlier = shared.setdefault(path, target)
                first = target if earlier.source == target.source else earlier
            if first is not target:
                yield target.at, f"{quoted(text)} is already taken by {format_path(first.at)}"
            elif _TASK_DIR.is_relative_to(path):
                yield target.at, f"would hide the task's directory, {_TASK_DIR}; use another path"
        yield from _nested({path: own[path] for path in own if path not in shared})
    yield from _nested(shared)


def _targets(at: Path, program: Program) -> Iterator[tuple[str, _Target]]:
    for kind, uses in (("secrets", program.secrets), ("configs", program.configs)):
        for index, use in enumerate(uses):
            if use.file:
                yield use.file, _Target((*at, kind, index, "file"), (kind, use.name, None), False)
    for index, volume in enumerate(program.volumes):
        if volume.path:
            source = ("volumes", volume.name, volume.host)
            yield volume.path, _Target((*at, "volumes", index, "path"), source, bool(program.image))


def _nested(targets: dict[PurePosixPath, _Target]) -> Findings:
    around: list[PurePosixPath] = []
    for path in sorted(targets):
        while around and not path.is_relative_to(around[-1]):
            around.pop()
        if around and not (outer := targets[around[-1]]).holds_others:
            yield targets[path].at, f"cannot be inside {format_path(outer.at)}; put it beside that"
        else:
            around.append(path)
