"""Where the API listens, whether it may do so without TLS, and how it accepts connections."""

import asyncio
import socket
import ssl
import time
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import uvicorn

from covey.api.settings import ApiSettings
from covey.client.transport import is_loopback
from covey.common.telemetry import split_address
from covey.schemas import CoveyError

_BACKLOG = 2048
_PAUSE_SECONDS = 0.05
_IDLE_SECONDS = 2
"""At the limit, a connection gets this long for its handshake and first request."""


def check_protection(settings: ApiSettings) -> None:
    """Before it listens, so that no token is ever sent to it in the clear by mistake."""
    cert, key = settings.tls_cert, settings.tls_key
    if not (cert or key):
        if not (settings.allow_plain_http or is_loopback(split_address(settings.listen)[0])):
            raise CoveyError(
                f"refusing to serve plain HTTP on {settings.listen}, where tokens and secrets "
                "would cross the network unencrypted. Set COVEY_TLS_CERT and COVEY_TLS_KEY; or, "
                "behind a proxy that does TLS, COVEY_ALLOW_PLAIN_HTTP=true (--allow-plain-http)"
            )
        return
    if not (cert and key):
        raise CoveyError("COVEY_TLS_CERT and COVEY_TLS_KEY go together; set both")
    for setting, path in (("COVEY_TLS_CERT", cert), ("COVEY_TLS_KEY", key)):
        try:
            path.read_bytes()
        except OSError as error:
            raise CoveyError(f"{setting}: cannot read {path}: {error.strerror}") from None
    try:
        # Without a password, OpenSSL would ask the terminal for one.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise CoveyError(
            f"cannot serve TLS: {cert} must be a PEM certificate, and {key} the private key "
            "of that certificate, without a passphrase"
        ) from None


def listen(address: str) -> socket.socket:
    host, port = split_address(address)
    both = host == "::" and socket.has_dualstack_ipv6()
    if host == "::" and not both:  # Every address, on a machine with IPv6 turned off.
        host = "0.0.0.0"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=both
        )
    except OSError as error:
        raise CoveyError(f"cannot listen on {address}: {error.strerror}") from error
    # asyncio does not set this on a socket that it is handed, and every answer would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Acceptor:
    """Hands connections to uvicorn. Those beyond `most` wait in the kernel's backlog.

    asyncio's own server accepts until the process runs out of files, and then cannot reach Redis
    or answer /healthz.
    """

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
