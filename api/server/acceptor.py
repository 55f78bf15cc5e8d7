"""Accepting no more connections than the process has files for.

asyncio's own server accepts until it runs out, and then cannot reach Redis or answer /healthz.
"""

import asyncio
import socket
import time
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import uvicorn

_PAUSE_SECONDS = 0.05
_IDLE_SECONDS = 2
"""When there is no room, a connection gets this long for its handshake and first request."""


class Acceptor:
    """Hands connections to uvicorn. Those beyond `most` wait in the kernel's backlog."""

    def __init__(self, server: uvicorn.Server, listener: socket.socket, most: int) -> None:
        self._server, self._listener, self._most = server, listener, most
        self._open: WeakKeyDictionary[Any, tuple[socket.socket, float]] = WeakKeyDictionary()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        config: Any = self._server.config
        self._listener.setblocking(False)
        async with asyncio.TaskGroup() as handshakes:
            while True:
                await self._wait_for_capacity()
                try:
                    connection, _ = await loop.sock_accept(self._listener)
                except OSError:  # The client gave up, or the machine is short of something.
                    await asyncio.sleep(_PAUSE_SECONDS)
                    continue
                protocol = config.http_protocol_class(
                    config=config, server_state=self._server.server_state, app_state={}
                )
                self._open[protocol] = connection, time.monotonic()
                handshakes.create_task(self._connect(protocol, connection))

    async def _connect(self, protocol: Any, connection: socket.socket) -> None:
        with suppress(Exception):  # Such as a failed handshake. No client may end the API.
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: protocol, connection, ssl=self._server.config.ssl
            )

    async def _wait_for_capacity(self) -> None:
        while len(self._open) >= self._most:
            for protocol, (connection, _) in list(self._open.items()):
                if connection.fileno() < 0:
                    del self._open[protocol]
            if len(self._open) >= self._most:
                self._hang_up_on_idle()
                await asyncio.sleep(_PAUSE_SECONDS)

    def _hang_up_on_idle(self) -> None:
        for protocol, (connection, since) in list(self._open.items()):
            request = protocol.cycle
            unsent = protocol.transport and protocol.transport.get_write_buffer_size()
            busy = request and (unsent or not request.response_complete)
            if not busy and time.monotonic() > since + _IDLE_SECONDS:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
