"""The Docker driver's client for the Engine, on httpcore2, which is the transport of httpx2."""

import asyncio
import os
import re
import socket
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any, NamedTuple, Self, cast

import httpcore2

from covey.agent.drivers.docker.engine.api import (
    CHUNK,
    NO_ANSWER,
    Body,
    EngineApi,
    Json,
    Refused,
    Response,
    Unreachable,
    receive,
    unreachable_on,
)
from covey.agent.drivers.shared.files import UserIds
from covey.common.background import cancel, wait_for_event

_ORIGIN = httpcore2.Origin(b"http", b"docker", 80)
_READ_AHEAD, _LEFT_AT_EXIT, _MOST_UNREAD = 2 * CHUNK, 16 * CHUNK, 128 * CHUNK
_EXIT_POLL = 0.25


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

    async def upload(self, container: str, archive: Body, path: str) -> None:
        route, headers = f"/containers/{container}/archive", {"Content-Type": "application/x-tar"}
        async with self.stream("PUT", route, archive, headers, path=path) as response:
            await response.read_all()

    @asynccontextmanager
    async def upgrade(
        self, route: str, body: Json | None, **query: Any
    ) -> AsyncGenerator["UpgradedConnection"]:
        headers = {"Connection": "Upgrade", "Upgrade": "tcp"}
        async with self.stream("POST", route, body, headers, **query) as response:
            if not isinstance(response, UpgradedConnection):
                raise Refused(response.status, "the Docker Engine did not upgrade the connection")
            yield response

    @asynccontextmanager
    async def _send(
        self, peer: socket.socket, method: str, target: str, body: Body, headers: dict[str, str]
    ) -> AsyncGenerator[Response]:
        url = httpcore2.URL(scheme=_ORIGIN.scheme, host=_ORIGIN.host, target=target)
        request = httpcore2.Request(method, url, headers=[*headers.items()], content=body)
        connection = httpcore2.AsyncHTTP11Connection(_ORIGIN, _Socket(peer))
        with unreachable_on(httpcore2.ProtocolError):
            response = await connection.handle_async_request(request)
        if response.status == HTTPStatus.SWITCHING_PROTOCOLS:
            stream = cast(Any, response).extensions["network_stream"]
            async with aclosing(UpgradedConnection(peer, stream)) as upgraded:
                yield upgraded
            return
        fields = {name.decode().lower(): text.decode("latin-1") for name, text in response.headers}
        async with aclosing(response.aiter_stream()) as chunks:

            async def read() -> bytes:
                try:  # Not `unreachable_on`, which is slow: a log has a chunk for each line.
                    return await anext(chunks, b"")
                except httpcore2.ProtocolError as error:
                    raise Unreachable(NO_ANSWER) from error

            yield Response(response.status, fields, read)


class _Socket(httpcore2.AsyncNetworkStream):
    """Replaces httpcore2's own, which logs an error if a read is cancelled as data arrives."""

    def __init__(self, peer: socket.socket) -> None:
        self._peer = peer

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return await receive(self._peer, max_bytes)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        try:
            await asyncio.get_running_loop().sock_sendall(self._peer, buffer)
        except OSError as error:  # The Engine has hung up, and its answer may say why.
            raise httpcore2.WriteError from error

    async def aclose(self) -> None:
        self._peer.close()


class UpgradedConnection(Response):
    """The raw connection to a command: its output is the body, and `write` gives it input.

    After the command's end, the Engine neither reads input nor refuses it, for minutes. So a
    bounded amount of output is read ahead, to notice the end and release a blocked `write`.

    The Engine also drops the output that it cannot pass on within 2 s of an exit. So while the
    reader is behind, `may_have_exited` is polled, and if so the rest is read ahead.
    """

    def __init__(self, peer: socket.socket, stream: httpcore2.AsyncNetworkStream) -> None:
        super().__init__(HTTPStatus.SWITCHING_PROTOCOLS, {}, self._read)
        self._peer, self._stream = peer, stream
        self._unread, self._limit = b"", _READ_AHEAD
        self.may_have_exited: Callable[[], Awaitable[bool]] | None = None
        self._arrived, self._taken = asyncio.Event(), asyncio.Event()
        self._writing = asyncio.Lock()
        self._reading = asyncio.create_task(self._read_ahead())
        self._reading.add_done_callback(lambda _: self._arrived.set())

    async def write(self, data: bytes) -> None:
        """Wait until the Engine has taken the data. It is dropped if the command has ended."""
        async with self._writing:
            with suppress(httpcore2.WriteError):
                await self._stream.write(data)

    def end_input(self) -> None:
        self._shut_down(socket.SHUT_WR)

    async def aclose(self) -> None:
        self._shut_down(socket.SHUT_RDWR)  # This ends a write that is blocked.
        await cancel(self._reading)
        async with self._writing:
            await self._stream.aclose()

    async def _read(self) -> bytes:
        while not (self._unread or self._reading.done()):
            await wait_for_event(self._arrived, None)
        data, self._unread, self._limit = self._unread, b"", _READ_AHEAD
        self._taken.set()
        return data

    async def _read_ahead(self) -> None:
        with suppress(Unreachable):  # A reset is an end like any other.
            while data := await self._stream.read(CHUNK):
                self._unread += data
                self._arrived.set()
                await self._await_space()
        self.end_input()

    async def _await_space(self) -> None:
        while len(self._unread) > self._limit:
            await wait_for_event(self._taken, _EXIT_POLL)
            if self._unread and self.may_have_exited and await self.may_have_exited():
                self._limit = min(len(self._unread) + _LEFT_AT_EXIT, _MOST_UNREAD)

    def _shut_down(self, how: int) -> None:
        with suppress(OSError):
            self._peer.shutdown(how)
