"""The Docker Engine's API, whichever HTTP client carries it: versions, errors and streams."""

import asyncio
import json
import socket
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Generator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

Json = dict[str, Any]
Body = bytes | AsyncIterable[bytes]

NOT_FOUND, CONFLICT = 404, 409
CHUNK = 64 * 1024
NO_ANSWER = "the Docker Engine does not answer"

_NEWEST_API = (1, 44)
_TIMEOUT = 120.0
_STDERR, _ENGINE_ERRORS = 2, 3


class EngineError(Exception):
    pass


class Unreachable(EngineError):
    """There was no answer, so the request may or may not have been carried out."""


class Refused(EngineError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


async def receive(peer: socket.socket, most: int = CHUNK) -> bytes:
    """Return the next bytes from the Engine, or none once it has hung up."""
    await asyncio.sleep(0)  # A flood must not keep the event loop to itself.
    with unreachable_on(OSError):
        return await asyncio.get_running_loop().sock_recv(peer, most)


class Response:
    """An answer whose body is read only on demand, so a slow reader holds the Engine back."""

    def __init__(
        self, status: int, headers: Mapping[str, str], read: Callable[[], Awaitable[bytes]]
    ) -> None:
        """Header names are lower-case. `read` returns more of the body, or none at its end."""
        self.status, self.headers, self.read = status, headers, read
        self._buffer = bytearray()

    async def chunks(self) -> AsyncGenerator[bytes]:
        while data := self._take(len(self._buffer)) or await self.read():
            yield data

    async def read_all(self) -> bytes:
        return b"".join([data async for data in self.chunks()])

    async def until(self, separator: bytes) -> bytes:
        """Return what comes up to and including the separator, or nothing if it never comes."""
        while (start := self._buffer.find(separator)) < 0:
            if not await self._fill():
                return b""
        return self._take(start + len(separator))

    async def message(self) -> Json | None:
        """Return the next of a stream of JSON lines."""
        line = await self.until(b"\n")
        with unreachable_on(ValueError):
            return json.loads(line) if line else None

    async def has_frames(self) -> bool:
        """Whether a log is in frames. A terminal's is text, and older Engines do not say which."""
        return not (self._buffer or await self._fill()) or self._buffer[0] <= _ENGINE_ERRORS

    async def frame(self) -> tuple[bool, bytes] | None:
        """Return whether a container's next piece of output is from stderr, and the piece."""
        while len(self._buffer) < (end := 8 + int.from_bytes(self._buffer[4:8])):
            if not await self._fill():
                return None
        frame = self._take(end)
        return frame[0] == _STDERR, frame[8:]

    async def _fill(self) -> bool:
        data = await self.read()
        self._buffer += data
        return bool(data)

    def _take(self, size: int) -> bytes:
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data


class EngineApi(ABC):
    """Each request has a connection of its own, so nothing goes stale when the Engine restarts."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._version: str | None = None

    @abstractmethod
    def _send(
        self, peer: socket.socket, method: str, target: str, body: Body, headers: dict[str, str]
    ) -> AbstractAsyncContextManager[Response]:
        """Make one request. Any failure to send it or to read the answer is `Unreachable`."""

    def forget(self) -> None:
        """Drop what is cached, since the Engine may come back with another version or setup."""
        self._version = None

    async def version(self) -> str:
        """Return the version of the API that is spoken."""
        self._version = self._version or api_version(await self.call("GET", "/version"))
        return self._version

    async def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Any:
        """Return the answer's JSON. An empty answer is `Unreachable`: the connection was cut."""
        data = await self.request(method, path, body, **query)
        with unreachable_on(ValueError):
            return json.loads(data)

    async def request(self, verb: str, route: str, body: Json | None = None, **query: Any) -> bytes:
        """Return the answer's body, which may be empty."""
        with unreachable_on(TimeoutError):
            async with asyncio.timeout(_TIMEOUT), self.stream(verb, route, body, **query) as got:
                return await got.read_all()

    async def find(self, path: str) -> Json | None:
        with ignoring(NOT_FOUND):
            return await self.call("GET", path)

    async def discard(self, container: str, *, volumes: bool = True) -> None:
        """Remove a container and its anonymous volumes, whatever its state."""
        with ignoring(NOT_FOUND):
            await self.request("DELETE", f"/containers/{container}", force=1, v=int(volumes))

    @asynccontextmanager
    async def stream(
        self,
        method: str,
        route: str,
        body: Json | Body | None = None,
        headers: Mapping[str, str] | None = None,
        **query: Any,
    ) -> AsyncGenerator[Response]:
        """Yield the answer to a request, whose body is JSON or a tar archive. It has no timeout."""
        content = json.dumps(body).encode() if isinstance(body, dict) else body or b""
        headers = {"Host": "docker", "Connection": "close", **(headers or {})}
        headers.setdefault("Content-Type", "application/json")
        if isinstance(content, bytes):
            headers["Content-Length"] = str(len(content))
        else:
            headers["Transfer-Encoding"] = "chunked"
        try:
            prefix = "" if route == "/version" else f"/v{await self.version()}"
            target = f"{prefix}{quote(route, safe='/:@')}?{urlencode(query)}"
            with _connect(self.path) as peer:
                async with self._send(peer, method, target, content, headers) as response:
                    if response.status >= 300 and response.status != 304:
                        raise _refusal(response.status, await response.read_all())
                    yield response
        except Unreachable:
            self.forget()
            raise


def _connect(path: Path) -> socket.socket:
    """A Unix socket connects at once, or fails, as when a frozen Engine's backlog is full."""
    with unreachable_on(OSError), socket.socket(socket.AF_UNIX) as peer:
        peer.setblocking(False)
        peer.connect(str(path))
        return peer.dup()


def api_version(offer: Json) -> str:
    """Return the Engine's API version that is nearest to the one that Covey was written for."""
    newest, oldest = (
        tuple(map(int, offer.get(key, "1.24").split(".")))
        for key in ("ApiVersion", "MinAPIVersion")
    )
    return ".".join(map(str, max(oldest, min(newest, _NEWEST_API))))


@contextmanager
def ignoring(*statuses: int) -> Generator[None]:
    """Suppress the Engine's refusals with these statuses."""
    try:
        yield
    except Refused as refusal:
        if refusal.status not in statuses:
            raise


@contextmanager
def unreachable_on(*errors: type[Exception]) -> Generator[None]:
    try:
        yield
    except errors as error:
        detail = f": {error.strerror}" if isinstance(error, OSError) and error.strerror else ""
        raise Unreachable(f"{NO_ANSWER}{detail}") from error


def _refusal(status: int, body: bytes) -> Refused:
    text = body.decode(errors="replace")
    try:
        text = json.loads(text)["message"]
    except (ValueError, KeyError, TypeError):
        text = text or f"the Docker Engine answered with status {status}"
    return Refused(status, text.strip())
