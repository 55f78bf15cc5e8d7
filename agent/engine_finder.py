"""Whether this node has a Docker Engine, told without loading the driver."""

import asyncio
from pathlib import Path

_PATIENCE = 2.0
_RETRY = 2.0


class EngineFinder:
    def __init__(self, directory: Path, setting: str) -> None:
        """`setting` is a socket's path, `auto` or `off`."""
        self.off = setting == "off"
        self._setting = setting
        self._mark = directory / "uses-docker"

    @property
    def used(self) -> bool:
        """Whether containers of this agent may exist."""
        return self._mark.exists()

    def note_use(self) -> None:
        self._mark.touch()

    def socket(self) -> Path | None:
        if self._setting != "auto":
            return None if self.off else Path(self._setting)
        from .docker.engine import find_socket

        return find_socket()

    async def answers(self) -> bool:
        if not (socket := self.socket()):
            return False
        try:
            async with asyncio.timeout(_PATIENCE):
                reader, writer = await asyncio.open_unix_connection(socket)
                try:
                    writer.write(b"GET /_ping HTTP/1.0\r\nHost: docker\r\n\r\n")
                    return b" 200 " in await reader.readline()
                finally:
                    writer.close()
        except (OSError, ValueError):
            return False

    async def wait(self) -> None:
        while not await self.answers():  # noqa: ASYNC110
            await asyncio.sleep(_RETRY)
