"""Whom a process trusts over TLS, and advice for certificates that it refuses."""

import base64
import re
import ssl
from functools import cache
from pathlib import Path

from covey.schemas import CoveyError

_CERTIFICATE = re.compile(
    r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----"
)
_AUTHORITY = "#ca="


@cache
def client_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise CoveyError(f"COVEY_CA_FILE: cannot use {ca_file}: {error.strerror}") from error


def with_authority(urls: str, ca_file: Path | None) -> str:
    """NATS URLs for another machine, followed by the certificates that it is to trust for them."""
    if ca_file is None or "tls://" not in urls or _AUTHORITY in urls:
        return urls
    client_context(ca_file)
    # Only the certificates: the file may hold a key too.
    found = _CERTIFICATE.findall(ca_file.read_text("ascii", "replace"))
    packed = base64.urlsafe_b64encode(b"".join(map(base64.b64decode, found)))
    return urls + _AUTHORITY + packed.decode().rstrip("=")


def with_authority_of(urls: str, other: str) -> str:
    """Other addresses for the same NATS."""
    _, carried, packed = other.partition(_AUTHORITY)
    return urls if _AUTHORITY in urls or "tls://" not in urls else urls + carried + packed


def split_authority(urls: str) -> tuple[str, ssl.SSLContext | None]:
    """The reverse of `with_authority`. Raises ValueError, which never repeats the URLs."""
    servers, carried, packed = urls.partition(_AUTHORITY)
    if not carried:
        return urls, None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(cadata=base64.urlsafe_b64decode(packed + "=="))
    except (ValueError, OSError):
        raise ValueError(f"what follows {_AUTHORITY} in the URL is not a certificate") from None
    return servers, context


_KEY_USAGE = (
    "the CA's certificate needs a key usage extension with keyCertSign, as Python 3.13 and later "
    "insist. Issue it again with the same key and name, and "
    "`-addext keyUsage=critical,keyCertSign,cRLSign`"
)
_ADVICE = {
    "does not include key usage extension": _KEY_USAGE,
    "key usage does not include certificate signing": _KEY_USAGE,
    "without key usage keycertsign": _KEY_USAGE,
    "basic constraints of ca cert not marked critical": (
        "the CA's certificate needs `basicConstraints=critical,CA:TRUE`, as Python 3.13 and later "
        "insist"
    ),
    "missing subject key identifier": (
        "the CA's certificate needs `subjectKeyIdentifier=hash`, as Python 3.13 and later insist"
    ),
    "missing authority key identifier": (
        "the server's certificate needs `authorityKeyIdentifier=keyid`, as Python 3.13 and later "
        "insist"
    ),
}
"""For what only strict verification refuses, by OpenSSL's words.
redis-py passes on only those, and not the error's code."""


def with_advice(problem: str, otherwise: str = "") -> str:
    """The problem, followed by what the certificate lacks where OpenSSL says."""
    advice = next((a for words, a in _ADVICE.items() if words in problem.lower()), otherwise)
    return f"{problem.rstrip('.')}; {advice}" if advice else problem
