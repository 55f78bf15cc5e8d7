"""The Docker Engine's API, over its unix socket.

It needs only the standard library, which keeps the watchdog small.
"""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

Json = dict[str, Any]

NOT_FOUND, CONFLICT = 404, 409

_NEWEST_API = (1, 44)
_TIMEOUT = 120.0
_CHUNK = 64 * 1024
_STDERR = 2


class EngineError(Exception):
    pass


class Unreachable(EngineError):
    """There was no answer, so the request may or may not have been carried out."""


class Refused(EngineError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Reader(asyncio.StreamReader):
    def __init__(self) -> None:
        super().__init__()
        self.hung_up: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def feed_eof(self) -> None:
        super().feed_eof()
        if not self.hung_up.done():
            self.hung_up.set_result(None)

    def set_exception(self, exc: BaseException) -> None:
        """A reset is an end like any other, so what came before it can still be read."""
        self.feed_eof()


class Response:
    """An answer's body. After an upgrade, the transport's socket is the way in."""

    def __init__(self, reader: _Reader, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.hung_up = reader.hung_up
        self._reader = reader
        self._chunked = self._ended = False
        self._buffer = bytearray()
        self._head = b""

    async def begin(self) -> None:
        with _reaching():
            self._head = await self._reader.readuntil(b"\r\n\r\n")
            status = int(self._head[9:12])
        self._chunked = self.header("Transfer-Encoding") == "chunked"
        if status >= 300 and status != 304:
            text = (await self.rest()).decode(errors="replace")
            try:
                text = json.loads(text)["message"]
            except (ValueError, KeyError, TypeError):
                text = text or f"the Docker Engine answered with status {status}"
            raise Refused(status, text.strip())

    def header(self, name: str) -> str:
        found = re.search(rf"(?im)^{name}: *(.*)\r", self._head.decode(errors="replace"))
        return found[1] if found else ""

    async def some(self) -> bytes:
        """Empty at the end."""
        if self._ended:
            return b""
        with _reaching():
            if self._chunked:
                size = int(await self._reader.readuntil(), 16)
                data = (await self._reader.readexactly(size + 2))[:-2]
            else:
                data = await self._reader.read(_CHUNK)
        self._ended = not data
        return data

    async def rest(self) -> bytes:
        return b"".join([data async for data in self.pieces()])

    async def message(self) -> Json | None:
        """The next of a stream of JSON lines."""
        while (end := self._buffer.find(b"\n")) < 0:
            if not await self._fill():
                return None
        with _reaching():
            return json.loads(self._take(end + 1))

    async def frame(self) -> tuple[bool, bytes] | None:
        """The next piece of a container's output, and whether it is from stderr."""
        while len(self._buffer) < (end := 8 + int.from_bytes(self._buffer[4:8])):
            if not await self._fill():
                return None
        frame = self._take(end)
        return frame[0] == _STDERR, frame[8:]

    async def pieces(self) -> AsyncGenerator[bytes]:
        while data := await self.some():
            yield data

    async def _fill(self) -> bool:
        data = await self.some()
        self._buffer += data
        return bool(data)

    def _take(self, size: int) -> bytes:
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data


class Engine:
    """Each request has a connection of its own, so nothing goes stale when the Engine restarts."""

    def __init__(self, socket: Path) -> None:
        self.socket = socket
        self._prefix: str | None = None
        self._info: Json | None = None

    async def info(self) -> Json:
        """How it is set up. It is asked again only after it has been away."""
        info = self._info = self._info or await self.call("GET", "/info")
        return info

    def forget(self) -> None:
        """It may come back as another version, or set up otherwise."""
        self._prefix = self._info = None

    async def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Any:
        """The answer's JSON, if it has any."""
        data = await self.fetch(method, path, body, **query)
        with _reaching():
            return json.loads(data) if data else None

    async def fetch(self, method: str, route: str, body: Json | None = None, **query: Any) -> bytes:
        with _reaching():
            async with asyncio.timeout(_TIMEOUT), self.stream(method, route, body, **query) as got:
                return await got.rest()

    async def find(self, path: str) -> Json | None:
        try:
            return await self.call("GET", path)
        except Refused as refusal:
            if refusal.status != NOT_FOUND:
                raise
            return None

    async def upload(self, route: str, archive: AsyncIterable[bytes], **query: Any) -> None:
        async with self.stream("PUT", route, archive, **query) as got:
            await got.rest()

    async def discard(self, container: str, *, volumes: bool = True) -> None:
        """Remove a container and its anonymous volumes, whatever its state."""
        try:
            await self.call("DELETE", f"/containers/{container}", force=1, v=int(volumes))
        except Refused as refusal:
            if refusal.status != NOT_FOUND:
                raise

    @asynccontextmanager
    async def stream(
        self,
        method: str,
        route: str,
        body: Json | AsyncIterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        **query: Any,
    ) -> AsyncGenerator[Response]:
        try:
            prefix = "" if route == "/version" else await self._versioned()
            reader = _Reader()
            with _reaching():
                transport, protocol = await asyncio.get_running_loop().create_unix_connection(
                    lambda: asyncio.StreamReaderProtocol(reader), str(self.socket)
                )
            try:
                target = f"{prefix}{quote(route, safe='/:@')}?{urlencode(query)}"
                transport.write(_request(method, target, body, headers or {}))
                response = Response(reader, transport)
                if isinstance(body, AsyncIterable):
                    loop = asyncio.get_running_loop()
                    writer = asyncio.StreamWriter(transport, protocol, reader, loop)
                    await _send_chunks(writer, body)
                await response.begin()
                yield response
            finally:
                transport.abort()
        except Unreachable:
            self.forget()
            raise

    async def _versioned(self) -> str:
        if self._prefix is None:
            self._prefix = f"/v{api_version(await self.call('GET', '/version'))}"
        return self._prefix


def api_version(offer: Json) -> str:
    """The version nearest to the one that this was written for, of those that the Engine has."""
    newest, oldest = (
        tuple(map(int, offer.get(key, "1.24").split(".")))
        for key in ("ApiVersion", "MinAPIVersion")
    )
    return ".".join(map(str, max(oldest, min(newest, _NEWEST_API))))


def _request(
    method: str, target: str, body: Json | AsyncIterable[bytes] | None, headers: Mapping[str, str]
) -> bytes:
    data = json.dumps(body).encode() if isinstance(body, dict) else b""
    form = {"Content-Type": "application/json", "Content-Length": len(data)}
    if isinstance(body, AsyncIterable):
        form = {"Content-Type": "application/x-tar", "Transfer-Encoding": "chunked"}
    fields = {"Host": "docker", "Connection": "close", **form, **headers}
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {fields[name]}" for name in fields)]
    return "\r\n".join([*lines, "", ""]).encode() + data


async def _send_chunks(writer: asyncio.StreamWriter, body: AsyncIterable[bytes]) -> None:
    with suppress(OSError):  # The Engine has hung up, and its answer says why.
        async for data in body:
            writer.write(b"%x\r\n%b\r\n" % (len(data), data))
            await writer.drain()
        writer.write(b"0\r\n\r\n")


@contextmanager
def _reaching() -> Generator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
        detail = f": {error.strerror}" if isinstance(error, OSError) and error.strerror else ""
        raise Unreachable(f"the Docker Engine does not answer{detail}") from error
