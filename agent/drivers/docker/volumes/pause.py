"""Pauses containers briefly. Each pause is recorded, so a later agent can undo it."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from covey.agent.drivers.base import Mount
from covey.agent.drivers.docker.engine.api import CONFLICT, NOT_FOUND, Json, Refused, ignoring
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.files import DockerFiles, owned_by


class WriterPauser:
    """Keeps running programs from swapping a directory for a link before the Engine mounts it."""

    def __init__(self, engine: Engine, files: DockerFiles) -> None:
        self._engine, self._files = engine, files
        self._pausing = asyncio.Lock()
        """Keeps one launch from resuming what another has paused."""

    @asynccontextmanager
    async def paused(
        self, mounts: Sequence[Mount], beside: Collection[str], *, readers: bool = False
    ) -> AsyncGenerator[None]:
        """Pause whatever could write in these mounts. `beside` are the task's other containers."""
        writers = set[str]() if all(mount.first for mount in mounts) else set(beside)
        async with AsyncExitStack() as held:
            shared = [mount.source for mount in mounts if mount.shared or not mount.own]
            if shared or writers:
                await held.enter_async_context(self._pausing)
            if shared:
                writers.update(await self._using(shared, readers=readers))
            held.push_async_callback(resume, self._engine, self._files, writers)
            for container in writers:
                self._files.paused.mkdir(exist_ok=True)
                (self._files.paused / container).touch()
                with ignoring(CONFLICT, NOT_FOUND):  # It has ended.
                    await self._engine.request("POST", f"/containers/{container}/pause")
            yield

    async def _using(self, given: Sequence[Path], *, readers: bool) -> list[str]:
        paths = {*given, *map(Path.resolve, given)}  # A directory inside one is mounted resolved.

        def overlaps(mount: Json) -> bool:
            source = Path(mount["Source"])
            return any(source.is_relative_to(path) or path.is_relative_to(source) for path in paths)

        running = await self._engine.containers(owned_by(self._files.owner(), status=["running"]))
        return [
            container["Id"]
            for container in running
            if any((readers or mount["RW"]) and overlaps(mount) for mount in container["Mounts"])
        ]


async def resume(engine: Engine, files: DockerFiles, containers: Iterable[str]) -> None:
    for container in containers:
        with suppress(Refused):
            await engine.request("POST", f"/containers/{container}/unpause")
        (files.paused / container).unlink(missing_ok=True)
