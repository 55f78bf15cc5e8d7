"""`covey region`."""

import asyncio
import os
from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from covey.cli import options
from covey.cli.commands.login import read_token
from covey.cli.config import Target, client_file_regions, connect
from covey.cli.exits import UsageError
from covey.cli.output.text import say, warn
from covey.cli.wait.loop import Deadline, ask_once, linger
from covey.client import Client, ClientError, Forbidden, NotFound, UnknownAuthority
from covey.schemas import CoveyError
from covey.schemas.errors import quoted
from covey.schemas.objects.region import Region

region = App(name="region")

_TOKEN_VARIABLE = "COVEY_PEER_TOKEN"
_OWN_API = "the API in use is {}'s own; choose the other region with --region"
_CONTACT_SECONDS = 5
_POLL_SECONDS = 0.1

RegionName = Annotated[str, Parameter(help="The other region's name.")]
Url = Annotated[str | None, Parameter(help="Its API's URL, if the client file does not have it.")]
TokenFile = Annotated[
    str | None,
    Parameter(
        help=f"A file with the token for --url, or - for stdin. Or set {_TOKEN_VARIABLE}.",
        allow_leading_hyphen=True,
    ),
]
Ca = Annotated[Path | None, Parameter(help="The certificate of the authority to trust for --url.")]
Force = Annotated[
    bool,
    Parameter(help="Even if it may still run a service that was deleted while it was unreachable."),
]


@region.command
async def add(
    name: RegionName,
    /,
    *,
    url: Url = None,
    token_file: TokenFile = None,
    ca: Ca = None,
    region: options.Region = None,
) -> None:
    """Connect this region and another, in both directions. Repeating it is harmless."""
    target = _other_api(name, url, token_file, ca)
    async with connect(region) as here:
        ours = await here.invitation()
        if ours.name == name:
            raise CoveyError(_OWN_API.format(name))
        if target is None:
            raise CoveyError(
                f"the client file has no region {quoted(name)}; "
                "run `covey login` with its API's URL, or give that with --url"
            )
        async with Client(*target) as there:
            with _errors_of(name, url):
                theirs = await there.invitation()
            if theirs.name != name:
                raise CoveyError(f"that API is of region {quoted(theirs.name)}, not {quoted(name)}")
            await here.add_region(theirs)
            try:
                await there.add_region(ours)
            except ClientError as error:
                raise CoveyError(
                    f"{name} was added to {ours.name}, but {ours.name} not to {name}: {error}. "
                    "Run this again."
                ) from error
            say(f"{ours.name} and {name} are joined")
            await asyncio.gather(
                _await_contact(here, ours.name, name), _await_contact(there, name, ours.name)
            )


@region.command
async def remove(
    name: RegionName,
    /,
    *,
    url: Url = None,
    token_file: TokenFile = None,
    ca: Ca = None,
    force: Force = False,
    region: options.Region = None,
) -> None:
    """Disconnect this region and another, on both sides if the other can be reached."""
    target = _other_api(name, url, token_file, ca)
    async with connect(region) as here:
        own = (await here.status()).region
        if own == name:
            raise CoveyError(_OWN_API.format(name))
        removed_here = await _remove(here, name, force)
    try:
        with _errors_of(name, url):
            removed_there = await _remove_there(target, name, own, force)
    except CoveyError as error:
        if removed_here:
            say(f"{name} is removed from {own}")
            warn(f"{name} may still list {own}: {error}. Fix that, and run this again.")
            return
        raise CoveyError(
            f"{own} has no region {quoted(name)}, and that side could not be checked: {error}"
        ) from error
    say(
        f"{own} and {name} are no longer joined"
        if removed_here or removed_there
        else "They were not joined."
    )


def _other_api(
    name: str, url: str | None, token_file: str | None, ca: Path | None
) -> Target | None:
    if url is None:
        if token_file or ca:
            raise UsageError(f"{'--token-file' if token_file else '--ca'} goes with --url")
        return client_file_regions().get(name)
    token = read_token(token_file) if token_file else os.environ.get(_TOKEN_VARIABLE)
    if not token:
        raise UsageError(f"--url needs that API's token, in --token-file or {_TOKEN_VARIABLE}")
    return Target(url, token, str(ca) if ca else None)


@contextmanager
def _errors_of(name: str, url: str | None) -> Generator[None]:
    """Make an error name the other region, and give advice that fits how its API was given."""
    try:
        yield
    except Forbidden as error:
        raise CoveyError(f"in {name}, {error}") from error
    except UnknownAuthority as error:
        if url is None:
            raise
        raise CoveyError(f"{error.fault}; name its CA's certificate with --ca FILE") from error


async def _await_contact(client: Client, own: str, other: str) -> None:
    """Wait briefly, so that an apply which comes next finds the other region reachable."""

    get = partial(client.get, Region, other)

    async def again(_: Region, hold: float) -> Region:
        await asyncio.sleep(min(hold, _POLL_SECONDS))
        return await get()

    reason, briefly = "its API did not say", Deadline().at_most(_CONTACT_SECONDS)
    with suppress(ClientError):
        peer = await linger(await ask_once(get), again, lambda peer: peer.status.reachable, briefly)
        if peer.status.reachable:
            return
        reason = peer.status.reason
    warn(f"{own} has not reached {other} yet, and keeps trying: {reason}")


async def _remove(client: Client, name: str, force: bool) -> bool:
    """Returns whether the region was there to remove."""
    with suppress(NotFound):
        await client.remove_region(name, force=force)
        return True
    return False


async def _remove_there(target: Target | None, name: str, own: str, force: bool) -> bool:
    if target is None:
        raise CoveyError("it is not in the client file, and --url was not given")
    async with Client(*target, timeout=_CONTACT_SECONDS) as there:
        if (answering := (await there.status()).region) != name:
            raise CoveyError(f"that API is of region {quoted(answering)}")
        return await _remove(there, own, force)
