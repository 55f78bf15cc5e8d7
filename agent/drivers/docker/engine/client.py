"""The Docker driver's client for the Engine, on httpx2."""

import asyncio
import os
import re
import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any, NamedTuple, Self

import httpcore2
import httpx2

from covey.agent.drivers.docker.engine.api import (
    CHUNK,
    Body,
    EngineApi,
    Json,
    Refused,
    Response,
    unreachable,
    unreachable_on,
)
from covey.agent.drivers.shared.files import UserIds
from covey.common.background import cancel, wait_for_event

_URL = httpx2.URL("http://docker")
_UNUSED_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Without one, each transport would load the system's certificates."""
_READ_AHEAD = 2 * CHUNK


class EngineSetup(NamedTuple):
    """How the Engine is set up, where that changes what a container needs."""

    rootless: bool = False
    root: UserIds = UserIds()
    """The ids that a container's root has on the node. They differ under `userns-remap`."""
    log_driver: str = "json-file"

    @classmethod
    def of(cls, info: Json) -> Self:
        options: list[str] = info.get("SecurityOptions") or []
        # The Engine tells its mapping only by the name of its directory.
        ids = "name=userns" in options and re.search(r"/(\d+)\.(\d+)$", info["DockerRootDir"])
        return cls(
            rootless="name=rootless" in options,
            root=UserIds(int(ids[1]), int(ids[2])) if ids else UserIds(),
            # Of the Engine's log drivers, these two bound the log and can read it back.
            log_driver="local" if info.get("LoggingDriver") == "local" else "json-file",
        )

    def on_node(self, uid: int) -> int | None:
        """Return the node's uid for a container's, or None if only the Engine knows it."""
        if self.rootless:
            return None if uid else os.geteuid()
        return self.root.uid + uid


class Engine(EngineApi):
    _info: Json | None = None

    async def setup(self) -> EngineSetup:
        """The Engine is asked again only after it has been unreachable."""
        info = self._info = self._info or await self.call("GET", "/info")
        return EngineSetup.of(info)

    def forget(self) -> None:
        super().forget()
        self._info = None

    async def containers(self, filters: str) -> list[Json]:
        """Return the containers that match, running or not, newest first."""
        return await self.call("GET", "/containers/json", all=1, filters=filters)

    async def upload(self, route: str, archive: AsyncIterable[bytes], **query: Any) -> None:
        async with self.stream("PUT", route, archive, **query) as response:
            await response.read_all()

    @asynccontextmanager
    async def upgrade(self, route: str, body: Json) -> AsyncGenerator["UpgradedConnection"]:
        headers = {"Connection": "Upgrade", "Upgrade": "tcp"}
        async with self.stream("POST", route, body, headers) as response:
            if not isinstance(response, UpgradedConnection):
                raise Refused(response.status, "the Docker Engine did not upgrade the connection")
            yield response

    @asynccontextmanager
    async def _send(
        self, method: str, target: str, body: Body, headers: Mapping[str, str]
    ) -> AsyncGenerator[Response]:
        # The target is sent as it is. In a URL, `..` in an image's name would choose another route.
        extensions = {"target": target.encode()}
        request = httpx2.Request(method, _URL, headers=headers, content=body, extensions=extensions)
        async with httpx2.AsyncHTTPTransport(uds=str(self.socket), verify=_UNUSED_TLS) as transport:
            with unreachable_on(httpx2.TransportError):
                response = await transport.handle_async_request(request)
            if response.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
                async with aclosing(UpgradedConnection(response)) as connection:
                    yield connection
                return
            async with aclosing(response.aiter_raw()) as chunks:

                async def read() -> bytes:
                    try:
                        return await anext(chunks, b"")
                    except httpx2.TransportError as error:
                        raise unreachable(error) from error

                yield Response(response.status_code, response.headers, read)


class UpgradedConnection(Response):
    """The raw connection to a command: its output is the body, and `write` gives it input.

    After the command's end, the Engine neither reads input nor refuses it, for minutes. So a
    bounded amount of output is read ahead, to notice the end and release a blocked `write`.
    """

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(response.status_code, response.headers, self._read)
        self._stream: httpcore2.AsyncNetworkStream = response.extensions["network_stream"]
        self._unread, self._ended = b"", False
        self._arrived, self._taken = asyncio.Event(), asyncio.Event()
        self._writing = asyncio.Lock()
        self._reading = asyncio.create_task(self._read_ahead())

    async def write(self, data: bytes) -> None:
        """Wait until the Engine has taken the data. It is dropped if the command has ended."""
        async with self._writing:
            with suppress(httpcore2.NetworkError):
                await self._stream.write(data)

    def end_input(self) -> None:
        self._shut_down(socket.SHUT_WR)

    async def aclose(self) -> None:
        self._shut_down(socket.SHUT_RDWR)  # This ends a write that is blocked.
        await cancel(self._reading)
        async with self._writing:
            await self._stream.aclose()

    async def _read(self) -> bytes:
        while not (self._unread or self._ended):
            await wait_for_event(self._arrived, None)
        data, self._unread = self._unread[:CHUNK], self._unread[CHUNK:]
        self._taken.set()
        return data

    async def _read_ahead(self) -> None:
        try:
            with suppress(httpcore2.NetworkError):  # A reset is an end like any other.
                while data := await self._stream.read(CHUNK):
                    self._unread += data
                    self._arrived.set()
                    while len(self._unread) > _READ_AHEAD:
                        await wait_for_event(self._taken, None)
        finally:
            self._ended = True
            self._arrived.set()
            self.end_input()

    def _shut_down(self, how: int) -> None:
        with suppress(OSError):
            self._stream.get_extra_info("socket").shutdown(how)
