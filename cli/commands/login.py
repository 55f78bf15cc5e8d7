"""`covey login`. A token is never an argument, where `ps` would show it."""

import asyncio
import getpass
import os
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from cyclopts import Parameter

from covey.cli.config import Target, client_file_text, login_file, read_client_file
from covey.cli.exits import UsageError
from covey.cli.output.text import say, warn
from covey.cli.output.tokens import permissions
from covey.client import Client
from covey.client.transport import is_loopback
from covey.common.files import write_private
from covey.schemas import CoveyError
from covey.schemas.objects.token import Identity


def login(
    url: str,
    /,
    *,
    ca: Path | None = None,
    token_file: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    default: bool = False,
) -> None:
    """Check a token with an API, and save both for later commands.

    The token is read from --token-file or COVEY_TOKEN. Without either, it is prompted for, or read
    from standard input.

    Args:
        url: The API, such as https://covey.example.com:7700.
        ca: The certificate of the CA that signed the API's. Its path is saved, so keep the file.
        token_file: The file that holds the token; - is standard input.
        default: Make this the region for commands that have no --region. The first login is the
            default.
    """
    path = login_file()
    known = read_client_file(path) if path.exists() and path.stat().st_size else {}
    url = url.strip().rstrip("/")
    saved_cas = (each.ca_file for each in known.values() if each.url == url)
    trusted = ca or os.environ.get("COVEY_CA_FILE") or next(saved_cas, None)
    if ca and url.startswith("http://"):
        raise UsageError("--ca goes with an https:// URL")
    target = Target(url, read_token(token_file), os.path.abspath(trusted) if trusted else None)
    identity = asyncio.run(_identify(target))
    region, before = identity.region, known.get(identity.region)
    regions = ({region: target} if default else {}) | known | {region: target}
    try:
        write_private(path.resolve(), client_file_text(regions))  # A link stays a link.
    except OSError as error:
        raise CoveyError(f"cannot write {path.resolve()}: {error.strerror}") from None
    say(f"Logged in to region {region} as {identity.name}, who may {permissions(identity.grant)}.")
    say(
        f"Saved in {path}" + (f", in place of {before.url}" if before and before.url != url else "")
    )
    if (first := next(iter(regions))) != region:
        warn(f"Commands go to {first} unless given --region {region}; `--default` changes that.")
    for name in ("COVEY_URL", "COVEY_TOKEN"):
        if os.environ.get(name):
            warn(f"{name} is set, and overrides the saved login; unset it.")
    if url.startswith("http://") and not is_loopback(urlsplit(url).hostname or ""):
        warn("This is plain HTTP, so the token crosses the network unencrypted.")


def read_token(file: str | None) -> str:
    try:
        if file not in (None, "-"):
            raw = Path(file).read_bytes()
        elif file is None and (given := os.environ.get("COVEY_TOKEN")):
            warn("Using the token in COVEY_TOKEN.")
            raw = os.fsencode(given)
        elif sys.stdin.isatty():
            raw = getpass.getpass("Token: ").encode()
        else:
            raw = sys.stdin.buffer.readline(4096)
    except OSError as error:
        raise CoveyError(f"cannot read {file or 'the token'}: {error.strerror}") from None
    except EOFError:
        raw = b""
    if not (token := raw.decode(errors="replace").strip()):
        raise UsageError("no token was given; an admin makes one with `covey token create`")
    return token


async def _identify(target: Target) -> Identity:
    async with Client(*target) as client:
        return await client.whoami()
