"""Holding containers still for a moment, so that none stays so if the agent dies meanwhile."""

from collections.abc import AsyncGenerator, Collection, Iterable
from contextlib import asynccontextmanager, suppress

from .engine import CONFLICT, NOT_FOUND, Engine, Refused
from .files import DockerFiles


@asynccontextmanager
async def paused(
    engine: Engine, files: DockerFiles, containers: Collection[str]
) -> AsyncGenerator[None]:
    try:
        for container in containers:
            (files.paused / container).touch()
            try:
                await engine.call("POST", f"/containers/{container}/pause")
            except Refused as refusal:
                if refusal.status not in (CONFLICT, NOT_FOUND):  # It has ended.
                    raise
        yield
    finally:
        await resume(engine, files, containers)


async def resume(engine: Engine, files: DockerFiles, containers: Iterable[str]) -> None:
    for container in containers:
        with suppress(Refused):
            await engine.call("POST", f"/containers/{container}/unpause")
        (files.paused / container).unlink(missing_ok=True)
