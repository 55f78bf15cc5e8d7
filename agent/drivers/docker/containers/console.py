"""The standard streams of an interactive task's main container."""

import asyncio
from collections.abc import Callable

from covey.agent.drivers.base import Observation, Output, Size
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.streams import EngineStreams, unguessable_keys
from covey.agent.drivers.shared.commands import KILLED, NO_CONSOLE
from covey.common.background import first_to_end
from covey.schemas.errors import CoveyError

_EXIT_LAG = 15.0
"""The longest that the news of an exit may come after the end of the output."""


class ContainerConsole(EngineStreams):
    """It implements `Attached`. It is opened before the container starts, so it misses nothing."""

    def __init__(self, engine: Engine, terminal: Size | None, hang_up: Callable[[], None]) -> None:
        super().__init__(engine, terminal)
        self._hang_up = hang_up
        self._exited = asyncio.Event()
        self._code = KILLED
        self.lent = False

    async def open(self, container: str) -> None:
        self._path = f"/containers/{container}"
        streams = {"stream": 1, "stdin": 1, "stdout": 1, "stderr": 1}
        attach = self._engine.upgrade(
            f"{self._path}/attach", None, detachKeys=unguessable_keys(), **streams
        )
        await self._connect(attach)

    def ended(self, seen: Observation) -> None:
        self._code = KILLED if seen.exit_code is None else seen.exit_code
        self._exited.set()

    async def read(self) -> Output | int:
        if output := await self._output():
            return output
        try:
            await asyncio.wait_for(self._exited.wait(), _EXIT_LAG)
        except TimeoutError:
            raise CoveyError("the Docker Engine has dropped the program's streams") from None
        return self._code

    async def close(self) -> None:
        """Stop the program first, or it would take the disconnection for the end of its input."""
        try:
            if not self._exited.is_set():
                self._hang_up()
                await first_to_end(self._discard_output(), self._exited.wait())
        finally:
            await self.disconnect()

    async def disconnect(self) -> None:
        await self._open.aclose()

    async def _discard_output(self) -> None:
        while await self._output():
            pass


class Consoles:
    def __init__(self, engine: Engine, hang_up: Callable[[str], None]) -> None:
        self._engine, self._hang_up = engine, hang_up
        self._all: dict[str, ContainerConsole] = {}

    async def open(self, uid: str, container: str, terminal: Size | None) -> ContainerConsole:
        console = ContainerConsole(self._engine, terminal, lambda: self._hang_up(uid))
        await console.open(container)
        self._all[uid] = console
        return console

    def lend(self, uid: str) -> ContainerConsole:
        console = self._all.get(uid)
        if console is None or console.lent:
            raise CoveyError(NO_CONSOLE)
        console.lent = True
        return console

    def ended(self, uid: str, seen: Observation) -> None:
        if console := self._all.get(uid):
            console.ended(seen)

    async def remove(self, uid: str) -> None:
        if (console := self._all.pop(uid, None)) and not console.lent:
            await console.disconnect()

    async def close(self) -> None:
        for uid in list(self._all):
            await self.remove(uid)
