"""The standard streams of a container, or of a command in one, as the Engine carries them."""

import asyncio
import secrets
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress

from covey.agent.drivers.base import Output, Size
from covey.agent.drivers.docker.engine.api import EngineError
from covey.agent.drivers.docker.engine.client import Engine, UpgradedConnection

END_OF_INPUT = b"\x04"
_PROMPT_ANSWER = 0.5


class EngineStreams:
    """The part of `Attached` that containers and commands share. A subclass opens it."""

    _connection: UpgradedConnection

    def __init__(self, engine: Engine, terminal: Size | None) -> None:
        self._engine, self._terminal = engine, terminal
        self._open = AsyncExitStack()
        self._path: str | None = None
        self._mid_line = False

    async def write(self, data: bytes) -> None:
        if data:
            self._mid_line = not data.endswith((b"\n", b"\r", END_OF_INPUT))
        await self._connection.write(data)

    async def end_input(self) -> None:
        if self._terminal:
            # In the middle of a line, the first Ctrl-D only flushes the line.
            await self.write(END_OF_INPUT * (2 if self._mid_line else 1))
        else:
            self._connection.end_input()

    async def resize(self, size: Size) -> None:
        with suppress(EngineError):
            await self._engine.request("POST", f"{self._path}/resize", h=size.rows, w=size.columns)

    async def _connect(self, upgrade: AbstractAsyncContextManager[UpgradedConnection]) -> None:
        self._connection = await self._open.enter_async_context(upgrade)
        self._connection.may_have_exited = self._may_have_exited

    async def _may_have_exited(self) -> bool:
        """While the Engine handles an exit, it gives no answer about that program."""
        with suppress(EngineError, TimeoutError):
            async with asyncio.timeout(_PROMPT_ANSWER):
                found = await self._engine.call("GET", f"{self._path}/json")
                return not found.get("State", found)["Running"]
        return True

    async def _output(self) -> Output | None:
        if self._terminal:
            data = await self._connection.read()
            return Output("stdout", data) if data else None
        frame = await self._connection.frame()
        return Output("stderr" if frame[0] else "stdout", frame[1]) if frame else None


def unguessable_keys() -> str:
    """Return detach keys that nobody types. The Engine always has some, and delays the first.

    Only ASCII will do, and Ctrl-^ is the least used of that.
    """
    return ",".join(["ctrl-^", "ctrl-@", *secrets.token_hex(16)])
