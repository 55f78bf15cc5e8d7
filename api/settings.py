"""Settings of the API process."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from covey.bus.settings import ControlPlaneSettings


def _fits_in_a_header(token: str) -> str:
    token = token.strip()  # A token read from a file usually ends in a newline.
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError("must be printable ASCII")
    return token


def check_nats_urls(urls: str) -> str:
    """The error never repeats the URL, which holds a password."""
    try:
        servers = [urlsplit(url.strip()) for url in urls.split(",")]
        sound = all(s.scheme in ("nats", "tls") and s.hostname and s.port != 0 for s in servers)
    except ValueError:
        sound = False
    if not (sound and urls.isprintable()):
        raise ValueError("must be like nats://USER:PASSWORD@HOST:4222, or several joined by commas")
    return urls


class ApiSettings(ControlPlaneSettings):
    listen: str = "127.0.0.1:7700"
    """HOST:PORT. The host `[::]` is every address of both families."""
    admin_token: Annotated[str, AfterValidator(_fits_in_a_header)]
    """The first admin's token. It is not stored, so it changes only with this setting."""
    tls_cert: Path | None = None
    """A PEM certificate, followed by its chain. With it the API serves HTTPS, and only that."""
    tls_key: Path | None = None
    """The certificate's private key, as PEM."""
    allow_plain_http: bool = False
    """Serve without TLS on an address other than loopback."""
    max_streams: Annotated[int, Field(ge=1)] = 2000
    """The most event streams at once, and the most requests that wait for a change."""
    agent_url: Annotated[str, AfterValidator(check_nats_urls)] | None = None
    """This region's NATS as nodes reach it, with the credentials for agents."""
    peer_url: Annotated[str, AfterValidator(check_nats_urls)] | None = None
    """This region's NATS as other regions reach it, with the credentials for peers."""
