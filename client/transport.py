"""HTTP, with every failure turned into one of the client's errors."""

import ipaddress
import os
import re
import ssl
from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import httpx2
from pydantic import ValidationError

from covey.client.errors import REFUSALS, ClientError, Refused, Unavailable, UnknownAuthority
from covey.common.tls import with_advice
from covey.schemas.api.core import ErrorAnswer
from covey.schemas.base import from_json
from covey.schemas.errors import quoted

T = TypeVar("T")

_OUTAGES = (502, 503, 504)
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")
_WRONG_NAME = (62, 64)
"""OpenSSL's codes for a certificate of another host name, and of another address."""
_LEAST_SILENCE = 5
"""Seconds. A stream that is alive says something every second."""


class Transport:
    def __init__(
        self, url: str, token: str, timeout: float, ca_file: str | Path | None = None
    ) -> None:
        base, token = _parse(url), token.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ClientError("the token must be printable ASCII")
        self._shown = str(base.copy_with(userinfo=b"")).rstrip("/")
        self._timeout = timeout
        self._answered = False
        self._secure = base.scheme == "https"
        self._ca_file = ca_file or os.environ.get("COVEY_CA_FILE")
        self._http = httpx2.AsyncClient(
            base_url=base,
            headers={"Authorization": f"Bearer {token}"},
            # A proxy would get the token, and could not reach this machine's loopback anyway.
            trust_env=not is_loopback(base.host),
            # Loading certificates is slow, and no redirect to https is ever followed.
            verify=self._secure and _trusting(self._ca_file),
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

    async def stream(
        self, path: str, query: Mapping[str, Any]
    ) -> AsyncGenerator[httpx2.ServerSentEvent]:
        """Server-sent events. The first is an empty one, which says that the stream is open."""
        timeout = max(self._timeout, _LEAST_SILENCE)
        with self._translated(timeout):
            request = self._http.stream("GET", path, params=_given(query), timeout=timeout)
            async with request as response:
                if not response.headers.get("Content-Type", "").startswith("text/event-stream"):
                    await response.aread()
                    self._read(ErrorAnswer, response)
                    raise ClientError(f"{self._shown} did not answer with a stream of events")
                self._answered = True
                yield httpx2.ServerSentEvent()
                async for message in httpx2.EventSource(response, max_event_size=None):
                    yield message

    @contextmanager
    def _translated(self, timeout: float) -> Generator[None]:
        try:
            yield
        except httpx2.TimeoutException as error:
            raise Unavailable(f"no answer from {self._shown} within {timeout:g}s") from error
        except httpx2.HTTPError as error:
            fault = f"cannot reach the API at {self._shown}: {self._explained(error)}"
            if not self._ca_file and _doubts_authority(_innermost(error)):
                raise UnknownAuthority(fault) from error
            raise Unavailable(fault) from error
        except (httpx2.InvalidURL, UnicodeError) as error:
            raise ClientError(f"the request cannot be sent: {error}") from error

    def _explained(self, error: BaseException) -> str:
        dropped = isinstance(error, httpx2.RemoteProtocolError | httpx2.ReadError)
        match error := _innermost(error):
            case ConnectionRefusedError():
                return "connection refused"
            case ssl.SSLCertVerificationError():
                return with_advice(_distrust(error, self._ca_file))
            case ssl.SSLEOFError() | ssl.SSLZeroReturnError():
                return "the connection was lost"
            case ssl.SSLError() if getattr(error, "reason", None) in _NOT_TLS:
                return "it does not speak TLS; if it serves plain HTTP, use http://"
            case _:
                hint = "; if it serves TLS, use https://" if dropped and not self._answered else ""
                cause = str(error).rstrip(".") or "the connection was lost"
                return cause if self._secure else cause + hint

    def _read(self, shape: type[T], response: httpx2.Response) -> T:
        status, self._answered = response.status_code, True
        trouble = Unavailable if status in _OUTAGES else ClientError
        try:
            if response.is_success:
                return from_json(shape, response.content)
            failure = from_json(ErrorAnswer, response.content).error
        except ValidationError:
            raise trouble(f"{self._shown} answered {status}, but not as Covey's API does") from None
        if response.is_server_error:
            raise trouble(failure.message)
        raise REFUSALS.get(status, Refused)(failure.message, status, failure.problems)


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


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _trusting(ca_file: str | Path | None) -> ssl.SSLContext | bool:
    """Without a file, the system's authorities."""
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else True
    except OSError as error:
        problem = "it has no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise ClientError(f"cannot use the CA file {ca_file}: {problem}") from None


def _innermost(error: BaseException) -> BaseException:
    """It says the most, such as that the connection was refused."""
    while not isinstance(error, ssl.SSLError) and (inner := error.__cause__ or error.__context__):
        error = inner
    return error


def _doubts_authority(error: BaseException) -> bool:
    code = getattr(error, "verify_code", None)
    return isinstance(error, ssl.SSLCertVerificationError) and code not in _WRONG_NAME


def _distrust(error: ssl.SSLCertVerificationError, ca_file: str | Path | None) -> str:
    reason = str(getattr(error, "verify_message", error)).rstrip(".")
    if not _doubts_authority(error):
        return f"its certificate is for another name ({reason}); use a name that it lists"
    if ca_file:
        return f"its certificate is not trusted by the CA file {ca_file} ({reason})"
    return f"its certificate is not trusted ({reason})"
