"""A client for the watchdog, and for an agent with no containers, to spare them httpcore2."""

import asyncio
import socket
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from functools import partial

from covey.agent.drivers.docker.engine.api import Body, EngineApi, Response, receive, unreachable_on


class MinimalEngine(EngineApi):
    """It speaks HTTP/1.0, where a body ends with its connection. It ignores an answer's headers."""

    @asynccontextmanager
    async def _send(
        self, peer: socket.socket, method: str, target: str, body: Body, headers: dict[str, str]
    ) -> AsyncGenerator[Response]:
        assert isinstance(body, bytes)
        fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        request = f"{method} {target} HTTP/1.0\r\n{fields}\r\n".encode() + body
        response = Response(0, {}, partial(receive, peer))
        with unreachable_on(OSError, ValueError):
            await asyncio.get_running_loop().sock_sendall(peer, request)
            response.status = int((await response.until(b"\r\n\r\n"))[9:12])
        yield response
