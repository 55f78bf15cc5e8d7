"""An image's files, as a container that was never started shows them."""

from pathlib import PurePosixPath

from covey.agent.drivers.docker.containers.helpers import stat_path
from covey.agent.drivers.docker.engine.base import Engine


class ImageFiles:
    def __init__(self, engine: Engine, container: str) -> None:
        self._engine, self._container = engine, container

    async def mode(self, path: str) -> int | None:
        """In Go's form, with a link followed. None if there is no such file."""
        found = await stat_path(self._engine, self._container, path)
        if found and found["linkTarget"]:
            found = await stat_path(self._engine, self._container, found["linkTarget"])
        return found["mode"] if found else None

    async def steps(self, path: str) -> list[PurePosixPath]:
        """Each place on the way to a path, with links followed."""
        steps, exists = [PurePosixPath("/")], True
        for name in PurePosixPath(path).parts[1:]:
            steps.append(steps[-1] / name)
            found = (
                await stat_path(self._engine, self._container, str(steps[-1])) if exists else None
            )
            exists = found is not None
            if found and found["linkTarget"]:
                steps.append(PurePosixPath(found["linkTarget"]))
        return steps

    async def resolve(self, path: str) -> PurePosixPath:
        return (await self.steps(path))[-1]
