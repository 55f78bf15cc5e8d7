"""HTTP, with every failure turned into one of the client's errors."""

import ipaddress
import re
from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx2
from pydantic import ValidationError

from ..schemas.api import ErrorAnswer
from ..schemas.base import from_json
from ..schemas.wording import quoted
from .errors import (
    ClientError,
    Conflict,
    Gone,
    Invalid,
    NotFound,
    Refused,
    Unauthorized,
    Unavailable,
)

T = TypeVar("T")

_REFUSALS: dict[int, type[Refused]] = {
    400: Invalid,
    401: Unauthorized,
    404: NotFound,
    409: Conflict,
    410: Gone,
    413: Invalid,
    422: Invalid,
}
_OUTAGES = (502, 503, 504)
_LEAST_SILENCE = 5
"""Seconds. A stream that is alive says something every second."""


class Transport:
    def __init__(self, url: str, token: str, timeout: float) -> None:
        base, token = _parse(url), token.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ClientError("the token must be printable ASCII")
        self._shown = str(base.copy_with(userinfo=b"")).rstrip("/")
        self._timeout = timeout
        self._http = httpx2.AsyncClient(
            base_url=base,
            headers={"Authorization": f"Bearer {token}"},
            # A proxy would get the token, and could not reach this machine's loopback anyway.
            trust_env=not _is_loopback(base.host),
            # Loading certificates is slow, and no redirect to https is ever followed.
            verify=base.scheme == "https",
            # Each watch holds a connection, and must not keep other calls waiting for one.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def request(
        self,
        shape: type[T],
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: object = None,
        held: float = 0,
    ) -> T:
        """`held` is how long the API was asked to hold its answer back."""
        timeout = self._timeout + held
        with self._translated(timeout):
            response = await self._http.request(
                method, path, params=_given(query), json=body, timeout=timeout
            )
        return self._read(shape, response)

    async def stream(self, path: str, query: Mapping[str, Any]) -> AsyncGenerator[list[bytes]]:
        """Server-sent events: the whole messages that each read brings."""
        timeout = max(self._timeout, _LEAST_SILENCE)
        with self._translated(timeout):
            request = self._http.build_request("GET", path, params=_given(query), timeout=timeout)
            response = await self._http.send(request, stream=True)
            try:
                if not response.headers.get("Content-Type", "").startswith("text/event-stream"):
                    await response.aread()
                    self._read(ErrorAnswer, response)
                    raise ClientError(f"{self._shown} did not answer with a stream of events")
                rest = b""
                async for chunk in response.aiter_bytes():
                    *messages, rest = (rest + chunk).split(b"\n\n")
                    if messages:
                        yield messages
            finally:
                await response.aclose()

    @contextmanager
    def _translated(self, timeout: float) -> Generator[None]:
        try:
            yield
        except httpx2.TimeoutException as error:
            raise Unavailable(f"no answer from {self._shown} within {timeout:g}s") from error
        except httpx2.HTTPError as error:
            raise Unavailable(f"cannot reach the API at {self._shown}: {_cause(error)}") from error
        except (httpx2.InvalidURL, UnicodeError) as error:
            raise ClientError(f"the request cannot be sent: {error}") from error

    def _read(self, shape: type[T], response: httpx2.Response) -> T:
        status = response.status_code
        trouble = Unavailable if status in _OUTAGES else ClientError
        try:
            if response.is_success:
                return from_json(shape, response.content)
            failure = from_json(ErrorAnswer, response.content).error
        except ValidationError:
            raise trouble(f"{self._shown} answered {status}, but not as Covey's API does") from None
        if response.is_server_error:
            raise trouble(failure.message)
        raise _REFUSALS.get(status, Refused)(failure.message, status, failure.problems)


class Calls:
    """One area of the API. `Client` puts them together."""

    _transport: Transport


def _given(query: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (query or {}).items() if value is not None}


def _parse(url: str) -> httpx2.URL:
    try:
        parsed = httpx2.URL(url.strip())
    except (httpx2.InvalidURL, UnicodeError):
        parsed = httpx2.URL()
    reachable = re.fullmatch(r"[\w.:-]+", parsed.host) and 0 <= (parsed.port or 0) <= 65535
    if parsed.scheme not in ("http", "https") or not reachable:
        raise ClientError(f"{quoted(url)} is not an API's URL, such as http://127.0.0.1:7700")
    return parsed


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _cause(error: BaseException) -> str:
    """The innermost error says the most, such as that the connection was refused."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return str(error) or "the connection was lost"
