"""A client for the watchdog, and for an agent with no containers, to spare them httpx2's memory."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import asynccontextmanager, closing

from covey.agent.drivers.docker.engine.api import CHUNK, Body, EngineApi, Response, unreachable_on

_FAILURES = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)


class MinimalEngine(EngineApi):
    """It speaks HTTP/1.0, where a body ends with its connection. It ignores an answer's headers."""

    @asynccontextmanager
    async def _send(
        self, method: str, target: str, body: Body, headers: Mapping[str, str]
    ) -> AsyncGenerator[Response]:
        assert isinstance(body, bytes)
        fields = {"Host": "docker", "Content-Length": len(body), **headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        with unreachable_on(*_FAILURES):
            reader, writer = await asyncio.open_unix_connection(self.socket)

        async def read() -> bytes:
            with unreachable_on(*_FAILURES):
                return await reader.read(CHUNK)

        with closing(writer):
            with unreachable_on(*_FAILURES):
                writer.write(f"{method} {target} HTTP/1.0\r\n{head}\r\n".encode() + body)
                status = int((await reader.readuntil(b"\r\n\r\n"))[9:12])
            yield Response(status, {}, read)
