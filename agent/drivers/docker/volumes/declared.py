"""Which of an image's `VOLUME`s a launch's mounts must keep."""

import asyncio
from pathlib import PurePosixPath

from covey.agent.drivers.base import Launch
from covey.agent.drivers.docker.containers.helpers import Scratch
from covey.agent.drivers.docker.engine.base import Engine
from covey.agent.drivers.docker.images.files import ImageFiles
from covey.agent.drivers.docker.images.pull import Image
from covey.agent.drivers.docker.volumes.mounts import (
    Nested,
    linked_volumes,
    mounts_of,
    sort_volumes,
)


class ImageVolumes:
    def __init__(self, engine: Engine, scratch: Scratch) -> None:
        self._engine, self._scratch = engine, scratch
        self._real: dict[str, dict[str, PurePosixPath]] = {}
        self._resolving = asyncio.Lock()

    async def sort(self, launch: Launch, image: Image) -> tuple[list[Nested], list[str]]:
        """Those under a volume or a host path, and those that are not kept."""
        mounts = [mount for mount in mounts_of(launch)[1:] if mount.source.is_dir()]
        nested, loose = sort_volumes(image.volumes, mounts)
        if loose and mounts:
            real = await self._resolve(image, {*loose, *(mount.target for mount in mounts)})
            nested += linked_volumes(loose, mounts, real)
        return nested, sorted({*loose} - {each.target for each in nested})

    async def _resolve(self, image: Image, paths: set[str]) -> dict[str, PurePosixPath]:
        async with self._resolving:
            real = self._real.setdefault(image.id, {})
            if unknown := paths - real.keys():
                async with self._scratch.container(image.id, {}) as container:
                    files = ImageFiles(self._engine, container)
                    real |= {path: await files.resolve(path) for path in unknown}
        return real
