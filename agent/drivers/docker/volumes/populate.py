"""Gives an empty directory on the node the files, owner and mode that an image has for it."""

import asyncio
import errno
import os
import secrets
import shutil
import stat
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from glob import escape
from pathlib import Path, PurePosixPath

import psutil

from covey.agent.drivers.base import Mount
from covey.agent.drivers.docker.containers.helpers import HelperContainers, bind
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.images.files import ImageFiles
from covey.agent.drivers.docker.volumes.mounts import NestedPath
from covey.agent.drivers.shared.files import open_directory
from covey.common.files import sync_directory, sync_file_system
from covey.schemas.errors import CoveyError, quoted

_MOST_LINKS = 40


def is_empty(path: Path) -> bool:
    """Whether a directory is missing or empty. An unreadable one is assumed to have data."""
    try:
        with os.scandir(path) as entries:
            return not any(entries)
    except OSError as error:
        return error.errno == errno.ENOENT


@asynccontextmanager
async def staged(path: Path) -> AsyncGenerator[Path]:
    """Yield a directory to fill, which then replaces an empty `path` atomically."""
    if await asyncio.to_thread(is_mount_point, path):  # A disk of its own cannot be renamed over.
        yield path
        return
    async with draft_of(path) as staging:
        blank = attributes(staging)
        yield staging
        await asyncio.to_thread(_commit, staging, path, blank)


@asynccontextmanager
async def draft_of(path: Path) -> AsyncGenerator[Path]:
    """Yield a new directory beside `path`, and then remove what is left of it."""
    prefix = f".covey-draft-{path.name}~"
    for stale in path.parent.glob(f"{escape(prefix)}*"):
        await asyncio.to_thread(shutil.rmtree, stale, ignore_errors=True)
    staging = path.with_name(prefix + secrets.token_hex(4))
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        await asyncio.to_thread(shutil.rmtree, staging, ignore_errors=True)


def is_mount_point(path: Path) -> bool:
    """`Path.is_mount` misses a bind mount from the same file system."""
    return any(each.mountpoint == str(path) for each in psutil.disk_partitions(all=True))


def _commit(staging: Path, path: Path, blank: tuple[int, int, int]) -> None:
    if not is_empty(staging):
        sync_file_system(staging.parent)
    elif attributes(staging) == blank and path.exists():
        return
    try:
        staging.rename(path)  # The kernel refuses if `path` holds anything.
        sync_directory(path.parent)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise


def attributes(path: Path) -> tuple[int, int, int]:
    found = path.stat()
    return found.st_uid, found.st_gid, found.st_mode


def source_of(nested: NestedPath) -> Path:
    """Return its path on the node. A container can write links there, so none may lead outside."""
    path = outer = nested.outer.source.resolve()
    names, links = list(nested.relative.parts), 0
    while names:
        name = names.pop(0)
        if os.path.islink(path / name):
            target, links = PurePosixPath(os.readlink(path / name)), links + 1
            if target.is_relative_to(nested.outer.target):  # It is a path in the container.
                path, target = outer, target.relative_to(nested.outer.target)
            names[:0] = target.parts  # Any other absolute path starts at the node's root.
        else:
            path = path.parent if name == ".." else path / name
        if links > _MOST_LINKS or not path.is_relative_to(outer):
            raise _leads_out(nested)
    return path


def _sub_directory(volume: Path, sub_path: str) -> Path:
    """A task can plant links in a volume, and the Engine would follow them on the node."""
    path = volume
    for name in sub_path.split("/"):
        path /= name
        with suppress(FileNotFoundError):
            if name == ".." or not stat.S_ISDIR(path.lstat().st_mode):
                found = path.relative_to(volume).as_posix()
                raise CoveyError(
                    f"cannot mount the subPath {quoted(sub_path)}, since {quoted(found)} in the "
                    "volume is a link or a file; it must be a directory"
                )
    return path


def _leads_out(nested: NestedPath) -> CoveyError:
    return CoveyError(
        f"the image's VOLUME {nested.target} is a link out of the volume at "
        f"{nested.outer.target}; mount a volume at {nested.target} itself"
    )


def _is_hidden(path: Path) -> bool:
    """Whether the path is in a directory that the agent, not being root, cannot enter."""
    try:
        path.lstat()
    except OSError as error:
        return error.errno == errno.EACCES
    return False


class VolumePopulator:
    def __init__(self, engine: Engine, helpers: HelperContainers) -> None:
        self._engine, self._helpers = engine, helpers
        self._host_paths = asyncio.Lock()
        """Tasks share host paths, and one must not replace a directory that another just got."""

    async def populate(self, image: str, volume: Mount) -> bool:
        """Fill an empty volume, and return whether it was. One that may be in use is left alone."""
        whole = volume.own and not (volume.unpacked or volume.sub_path)
        if not (whole and volume.first and is_empty(volume.source)):
            return False
        await self._populate(image, volume.target, volume.source.resolve())
        return True

    async def narrow(self, image: str, volume: Mount) -> Mount:
        """Return the mount of its `sub_path`. Whatever can write in the volume must be paused."""
        if not volume.sub_path:
            return volume
        path = _sub_directory(volume.source.resolve(), volume.sub_path)
        if not path.exists():
            await self._populate(image, volume.target, path)
        return replace(volume, source=path, sub_path=None)

    async def keep(self, image: str, nested: NestedPath) -> Mount:
        """Return a mount that keeps a `VOLUME` in the outer mount, not in an anonymous volume."""
        outer, path = nested.outer, source_of(nested)
        mount = replace(outer, source=path, target=nested.target)
        if _is_hidden(path):
            await self._refuse_links(image, nested)
            return replace(mount, own=False)
        if outer.unpacked:
            with open_directory(outer.source, nested.relative.parts, None):
                pass
        elif outer.own:
            if is_empty(path) if outer.first else not path.exists():
                await self._populate(image, nested.target, path)
        else:
            async with self._host_paths:
                if not (path.exists() or outer.read_only):
                    await self._populate(image, nested.target, path)
        return mount

    async def _refuse_links(self, image: str, nested: NestedPath) -> None:
        spec = {"HostConfig": {"Mounts": [bind(nested.outer.source, "/covey")]}}
        path = "/covey" / nested.relative
        async with self._helpers.container(image, spec) as container:
            if len(await ImageFiles(self._engine, container).steps(str(path))) != len(path.parts):
                raise _leads_out(nested)

    async def _populate(self, image: str, target: str, path: Path) -> None:
        async with staged(path) as staging:
            await self.copy(image, target, staging)

    async def copy(self, image: str, target: str, empty: Path) -> None:
        """Create a helper with a volume bound to the path, since the Engine fills new volumes."""
        options = {"type": "none", "o": "bind", "device": str(empty)}
        driver = {"DriverConfig": {"Name": "local", "Options": options}}
        mounts = [{"Type": "volume", "Target": target, "VolumeOptions": driver}]
        async with self._helpers.container(image, {"HostConfig": {"Mounts": mounts}}):
            pass
