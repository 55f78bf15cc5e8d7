"""Finds the files, volumes and tmpfs mounts of a task whose paths clash."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from covey.schemas.errors import quoted
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.rules import Path, Scope, Violations

_TASK_DIR = PurePosixPath("/covey/task")


class _Mount(NamedTuple):
    at: Path
    source: tuple[object, ...]
    holds_others: bool
    """Only a container's volume or directory can have something else mounted inside it."""


def clashing_mounts(programs: Iterable[tuple[Path, Program]], scope: Scope) -> Violations:
    """Each container has its own file system, but all programs share the task's directory."""
    shared: dict[PurePosixPath, _Mount] = {}
    for at, program in programs:
        if not scope.valid((*at, "image")):
            continue
        own: dict[PurePosixPath, _Mount] = {}
        for text, mount in _mounts(at, program):
            path = _TASK_DIR / (text if program.image else text.lstrip("/"))
            first = own.setdefault(path, mount)
            if first is mount and path.is_relative_to(_TASK_DIR):
                earlier = shared.setdefault(path, mount)
                first = mount if earlier.source == mount.source else earlier
            if first is not mount:
                holder = scope.full_path(*first.at)
                yield mount.at, f"{quoted(text)} is already taken by {holder}"
            elif _TASK_DIR.is_relative_to(path):
                message = f"would hide the task's directory, {_TASK_DIR}; use another path"
                yield mount.at, message
        yield from _nested_mounts({p: own[p] for p in own if p not in shared}, scope)
    yield from _nested_mounts(shared, scope)


def _mounts(at: Path, program: Program) -> Iterator[tuple[str, _Mount]]:
    """Each file, directory and volume of the program, after the path that it is given."""
    for entry, use in program.secrets_and_configs():
        if use.file:
            source = (entry[0], use.name, use.owner and (use.owner, use.mode))
            yield use.file, _Mount((*at, *entry, "file"), source, False)
        elif use.directory:
            source = (entry[0], use.name, ("directory", use.owner, use.mode))
            yield use.directory, _Mount((*at, *entry, "directory"), source, bool(program.image))
    for index, volume in enumerate(program.volumes):
        if volume.path:
            source = ("volumes", volume.name, volume.host)
            yield volume.path, _Mount((*at, "volumes", index, "path"), source, bool(program.image))
    for index, tmpfs in enumerate(program.tmpfs or ()):
        if tmpfs.path and program.image:
            yield tmpfs.path, _Mount((*at, "tmpfs", index), ("tmpfs", None, None), True)


def _nested_mounts(mounts: dict[PurePosixPath, _Mount], scope: Scope) -> Violations:
    around: list[PurePosixPath] = []
    for path in sorted(mounts):
        while around and not path.is_relative_to(around[-1]):
            around.pop()
        if around and not (outer := mounts[around[-1]]).holds_others:
            holder = scope.full_path(*outer.at)
            yield mounts[path].at, f"cannot be inside {holder}; put it beside that"
        else:
            around.append(path)
