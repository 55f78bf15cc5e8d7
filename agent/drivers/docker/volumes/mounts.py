"""How a container's mounts lie within each other, and within its image's `VOLUME`s."""

import asyncio
import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple, Self

from covey.agent.drivers.base import CONTAINER_TASK_DIR, Launch, Mount
from covey.agent.drivers.docker.containers.helpers import HelperContainers
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.images.files import ImageFiles
from covey.agent.drivers.docker.images.pull import Image
from covey.agent.drivers.shared.files import UserIds, open_directory


class NestedPath(NamedTuple):
    """A path in a container that lies under a mount."""

    target: str
    outer: Mount
    relative: PurePosixPath
    """The path relative to `outer`."""

    @classmethod
    def under(cls, outer: Mount, target: str) -> Self:
        return cls(target, outer, PurePosixPath(target).relative_to(outer.target))


def inside(path: str) -> str:
    return posixpath.normpath(posixpath.join(CONTAINER_TASK_DIR, path))


def mounts_of(launch: Launch) -> list[Mount]:
    """Return the launch's mounts with absolute paths, the task's directory first."""
    mounts = (Mount(source=launch.directory, target=CONTAINER_TASK_DIR), *launch.mounts)
    return [replace(m, source=m.source.absolute(), target=inside(m.target)) for m in mounts]


def enclosing(path: str, mounts: Iterable[Mount]) -> Mount | None:
    """Return the innermost mount at or above a path."""
    around = (mount for mount in mounts if PurePosixPath(path).is_relative_to(mount.target))
    return max(around, key=lambda mount: len(mount.target), default=None)


def sort_volumes(
    declared: Iterable[str], mounts: Sequence[Mount]
) -> tuple[list[NestedPath], list[str]]:
    """Split an image's `VOLUME`s into those under a mount, outermost first, and the others."""
    nested, loose = list[NestedPath](), list[str]()
    for path in sorted({posixpath.normpath("/" + each.lstrip("/")) for each in declared}):
        outer = enclosing(path, mounts)
        if outer is None or outer.target == CONTAINER_TASK_DIR:
            loose.append(path)
        elif outer.target != path:
            nested.append(NestedPath.under(outer, path))
    return nested, loose


def linked_volumes(
    loose: Iterable[str], mounts: Sequence[Mount], real: Mapping[str, PurePosixPath]
) -> list[NestedPath]:
    """Return the `VOLUME`s that lie under a mount once the image's links (`real`) are followed."""
    resolved = {replace(mount, target=str(real[mount.target])): mount for mount in mounts}
    outers = ((path, enclosing(str(real[path]), resolved)) for path in loose)
    return [
        NestedPath(path, resolved[outer], real[path].relative_to(outer.target))
        for path, outer in outers
        if outer
    ]


def describe_loose(paths: Sequence[str]) -> str:
    if not paths:
        return ""
    subject = f"VOLUME {paths[0]} is" if len(paths) == 1 else f"VOLUMEs {', '.join(paths)} are"
    return f"the image's {subject} not kept; to keep data there, mount a named volume"


def make_mount_points(mounts: Sequence[Mount], tmpfs: Iterable[str], root: UserIds) -> None:
    """Make the mount points that lie inside other mounts.

    Docker Desktop cannot do that, and no Engine can in a read-only mount.
    """
    owner = root if any(root) and os.geteuid() == 0 else None
    points = {mount.target: mount.source for mount in mounts} | dict.fromkeys(tmpfs)
    for target, source in points.items():
        outer = enclosing(posixpath.dirname(target), mounts)
        if outer and outer.own and outer.target != target:
            with suppress(OSError):  # The Engine may still manage, and says so if it does not.
                directory = source is None or source.is_dir()
                _make(NestedPath.under(outer, target), owner, directory=directory)


def _make(point: NestedPath, owner: UserIds | None, *, directory: bool) -> None:
    root, names = point.outer.source.resolve(), point.relative.parts
    with open_directory(root, names if directory else names[:-1], owner) as parent:
        if not directory:
            os.close(os.open(names[-1], os.O_CREAT | os.O_EXCL, 0o444, dir_fd=parent))


class DeclaredVolumes:
    def __init__(self, engine: Engine, helpers: HelperContainers) -> None:
        self._engine, self._helpers = engine, helpers
        self._real: dict[str, dict[str, PurePosixPath]] = {}
        self._resolving = asyncio.Lock()

    async def sort(self, launch: Launch, image: Image) -> tuple[list[NestedPath], list[str]]:
        """Return the image's `VOLUME`s that lie under a mount, and those that are not kept."""
        mounts = [mount for mount in mounts_of(launch)[1:] if mount.source.is_dir()]
        in_memory = {each.path for each in launch.program.tmpfs or ()}
        declared = (path for path in image.volumes if posixpath.normpath(path) not in in_memory)
        nested, loose = sort_volumes(declared, mounts)
        if loose and mounts:
            real = await self._resolve(image, {*loose, *(mount.target for mount in mounts)})
            nested += linked_volumes(loose, mounts, real)
        return nested, sorted({*loose} - {each.target for each in nested})

    async def _resolve(self, image: Image, paths: set[str]) -> dict[str, PurePosixPath]:
        async with self._resolving:
            real = self._real.setdefault(image.id, {})
            if unknown := paths - real.keys():
                async with self._helpers.container(image.id, {}) as container:
                    files = ImageFiles(self._engine, container)
                    real |= {path: await files.resolve(path) for path in unknown}
        return real
