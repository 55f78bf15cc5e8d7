"""A command that runs inside a task."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from covey.client.errors import ClientError, Refused
from covey.client.transport import Transport
from covey.schemas.api.exec import (
    ABANDONED_SECONDS,
    HOLD_SECONDS,
    PAGE_BYTES,
    ExecState,
    decode,
    encode,
)

_RETRY_SECONDS = 0.25
_CLOSE_SECONDS = 3


class Output(NamedTuple):
    stream: Literal["stdout", "stderr"]
    data: bytes


class Execution:
    """Made by `Client.exec` or `attach`. Unread output holds it up, so read while you write.

    Its requests are safe to repeat, and are repeated for as long as the node would wait.
    """

    def __init__(self, transport: Transport, path: str) -> None:
        self._transport, self._path = transport, path
        self._read = self._written = self._resizes = 0
        self._writing = asyncio.Lock()
        self.exit_code: int | None = None
        """Set once `output` has ended."""

    async def output(self) -> AsyncIterator[Output]:
        """All that the command writes, in order, until it ends."""
        while self.exit_code is None:
            state = await self._ask("GET", "output", query={"offset": self._read})
            for piece in state.output:
                data = decode(piece.data)
                self._read += len(data)
                yield Output(piece.stream, data)
            self.exit_code = state.exit_code

    async def write(self, data: bytes) -> bool:
        """Send input, waiting while the command is behind. False if it takes no more."""
        async with self._writing:
            start = self._written
            while page := data[self._written - start : self._written - start + PAGE_BYTES]:
                body = {"offset": self._written, "data": encode(page)}
                state = await self._ask("POST", "input", body=body)
                self._written = state.input_offset
                if state.input_closed:
                    return False
            return True

    async def end_input(self) -> None:
        async with self._writing:
            await self._ask("POST", "input", body={"offset": self._written, "end": True})

    async def resize(self, rows: int, columns: int) -> None:
        self._resizes += 1
        body = {"terminal": {"rows": rows, "columns": columns}, "resizes": self._resizes}
        await self._ask("POST", "input", body=body)

    async def start(self) -> None:
        """Returns once the command runs, or raises why it cannot."""
        wait = 0
        while not (await self._ask("GET", "output", query={"wait": wait})).started:
            wait = 1

    async def keep_alive(self) -> None:
        """Tell the node that this client is still there, however slowly it reads."""
        while True:
            await asyncio.sleep(HOLD_SECONDS)
            with suppress(ClientError):  # The next read says what went wrong.
                await self._ask("POST", "input")

    async def close(self) -> None:
        """End the command. If this does not get through, the node ends it after a while."""
        with suppress(ClientError, TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._transport.request(ExecState, "DELETE", self._path)

    async def _ask(
        self, method: str, part: str, *, query: Mapping[str, int] | None = None, body: object = None
    ) -> ExecState:
        path, give_up = f"{self._path}/{part}", None
        while True:
            try:
                return await self._transport.request(
                    ExecState, method, path, query=query, body=body, held=HOLD_SECONDS
                )
            except Refused:
                raise
            except ClientError:  # Not only `Unavailable`: an API that is stopping answers 500.
                give_up = give_up or time.monotonic() + ABANDONED_SECONDS
                if time.monotonic() > give_up:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)
