"""`covey init`."""

import re
from datetime import UTC, datetime
from pathlib import Path

from covey.cli.exits import UsageError, checking_flag
from covey.cli.install.directory import load_state, write_directory
from covey.cli.install.state import PORTS, Address, InstallState, Rotatable, Server, check_host
from covey.cli.output.text import say, warn
from covey.schemas import CoveyError
from covey.schemas.names import check_name
from covey.schemas.objects.network import NetworkConfig


def init(
    directory: Path,
    /,
    *,
    region: str | None = None,
    host: list[str] | None = None,
    redis_host: str | None = None,
    nats_host: str | None = None,
    api_host: str | None = None,
    renew: bool = False,
    rotate: list[Rotatable] | None = None,
) -> None:
    """Generate a control plane's certificates, passwords and settings, a folder per component.

    Repeating it is harmless. It remembers its flags, keeps every credential and every file that
    you have edited, and renews certificates that have less than 60 days left.

    Args:
        directory: Where the folders go. They must have the same path on the machines that use them.
        region: The region's name; by default, local.
        host: A name or an address for the certificates; may be repeated. Redis, NATS and the API
            are reached at the first, or on loopback if there is none.
        redis_host: HOST or HOST:PORT, if Redis is elsewhere.
        nats_host: HOST or HOST:PORT, if NATS is elsewhere.
        api_host: HOST or HOST:PORT, if the API is elsewhere.
        renew: Give the servers new keys and certificates now.
        rotate: Replace the first admin's token, Redis's password, or a NATS user's; may be
            repeated.
    """
    root = directory.expanduser().absolute()
    if re.search(r"""["'\\$#\x00-\x1f]""", str(root)):
        raise UsageError(
            "the directory's path goes into settings, so it cannot hold \" ' \\ $ or #"
        )
    try:
        known = load_state(root)
        if known and region not in (None, known.region):
            raise CoveyError(f"{root} is for region {known.region}; give another directory")
        with checking_flag("--region"):
            state = known or InstallState(region=check_name("local" if region is None else region))
        with checking_flag("--host"):
            state.hosts = list(dict.fromkeys([*state.hosts, *map(check_host, host or ())]))
        given: dict[Server, str | None] = {"redis": redis_host, "nats": nats_host, "api": api_host}
        for server, text in given.items():
            if text is not None:
                with checking_flag(f"--{server}-host"):
                    state.addresses[server] = Address.parse(text, PORTS[server])
        for name in rotate or ():
            state.credentials.pop(name, None)
        outcome = write_directory(root, state, datetime.now(UTC), renew=renew)
    except OSError as error:
        raise CoveyError(f"cannot use {error.filename or root}: {error.strerror}") from error
    for name in outcome.edited:
        warn(f"{root / name} was edited, so it is kept; merge {Path(name).name}.new into it")
    folders = ", ".join(sorted({name.partition("/")[0] for name in outcome.written}))
    say(f"Wrote to {root}: {folders}" if folders else f"{root} is up to date.")
    say(f"The certificates last until {outcome.expires:%Y-%m-%d}.")
    if not known:
        say(f"The API will be at https://{state.address('api')}.")
        port = NetworkConfig().port
        say(f"Nodes must reach NATS at {state.address('nats')}, and each other on UDP port {port}.")
        say(f"Keep {root / 'ca'} private, and a copy of it elsewhere: it holds every credential.")
    elif folders:
        say("Copy those folders to where they are used, and restart what uses them.")
