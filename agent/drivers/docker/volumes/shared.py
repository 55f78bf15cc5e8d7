"""Gives an empty shared volume an image's files, although other tasks may be running on it."""

import asyncio
import os
import stat
from collections.abc import AsyncGenerator, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from weakref import WeakValueDictionary

from covey.agent.drivers.base import Mount
from covey.agent.drivers.docker.engine.client import EngineSetup
from covey.agent.drivers.docker.volumes.pause import WriterPauser
from covey.agent.drivers.docker.volumes.populate import (
    VolumePopulator,
    attributes,
    draft_of,
    is_empty,
    is_mount_point,
)
from covey.agent.drivers.shared.filling import is_unfilled, move_in, note_filled
from covey.common.files import sync_file_system


class SharedVolumes:
    def __init__(self, populator: VolumePopulator, pauser: WriterPauser) -> None:
        self._populator, self._pauser = populator, pauser
        self._locks = WeakValueDictionary[Path, asyncio.Lock]()

    @asynccontextmanager
    async def ready(
        self, image: str, mounts: Iterable[Mount], setup: EngineSetup
    ) -> AsyncGenerator[None]:
        """Fill the empty ones. Until this is left, no other container starts on any of them."""
        shared = [mount for mount in mounts if mount.shared]
        async with AsyncExitStack() as held:
            for source in sorted({mount.source for mount in shared}):
                await held.enter_async_context(self._locks.setdefault(source, asyncio.Lock()))
            for mount in shared:
                if is_unfilled(mount.source) and not mount.sub_path:
                    await self._fill(image, mount, setup)
            yield

    async def _fill(self, image: str, mount: Mount, setup: EngineSetup) -> None:
        path = mount.source.resolve()
        # Only root can move another user's files, and nobody can move them to another disk.
        if os.geteuid() != 0 or await asyncio.to_thread(is_mount_point, path):
            if is_empty(path):
                async with self._unseen(mount, setup):
                    await self._populator.copy(image, mount.target, path)
            return
        async with draft_of(path) as draft:
            blank = attributes(draft)
            await self._populator.copy(image, mount.target, draft)
            if attributes(draft) != blank and is_unfilled(mount.source):
                _take_attributes(draft, path, setup)
            if is_empty(draft):
                return
            await asyncio.to_thread(sync_file_system, draft.parent)
            async with self._unseen(mount, setup):
                if is_unfilled(mount.source):
                    move_in(draft, path)
                    note_filled(mount.source)

    def _unseen(self, mount: Mount, setup: EngineSetup) -> AbstractAsyncContextManager[None]:
        """A rootless Engine may be unable to pause."""
        return nullcontext() if setup.rootless else self._pauser.paused([mount], (), readers=True)


def _take_attributes(draft: Path, volume: Path, setup: EngineSetup) -> None:
    """A volume that already belongs to a user stays that user's."""
    if volume.stat().st_uid in (0, setup.root.uid):
        uid, gid, mode = attributes(draft)
        os.chown(volume, uid, gid)
        volume.chmod(stat.S_IMODE(mode))
