"""Where the API listens, and whether it may do so without TLS."""

import socket
import ssl

from covey.api.settings import ApiSettings
from covey.client.transport import is_loopback
from covey.common.telemetry import split_address
from covey.schemas import CoveyError

_BACKLOG = 2048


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
