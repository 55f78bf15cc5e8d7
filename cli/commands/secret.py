"""`covey secret`. A value is never an argument, where `ps` would show it."""

import asyncio
import getpass
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from covey.cli.config import connect
from covey.cli.exits import Exit
from covey.cli.options import Detach, Namespace, Region, Timeout
from covey.cli.output.text import clean_lines, counted, say, service_label, warn
from covey.cli.wait.deployment import DeploymentWait
from covey.cli.wait.loop import Deadline, Wait, run_waits
from covey.cli.wait.target import WaitTarget
from covey.schemas import Config, CoveyError, Secret
from covey.schemas.api.core import Outcome
from covey.schemas.api.secrets import ContentSet
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.secrets import MAX_VALUE_BYTES

secret = App(name="secret")

Name = Annotated[str, Parameter(help="Its name.")]
AllowEmpty = Annotated[bool, Parameter(help="Accept a value that is empty, or only white space.")]
FromFile = Annotated[
    str,
    Parameter(
        name=["--from-file", "-f"],
        allow_leading_hyphen=True,
        help="The file that holds the value, byte for byte; - is standard input.",
    ),
]


@secret.command(name="new-key")
def new_key() -> None:
    """Print a new key for COVEY_SECRETS_KEY."""
    from covey.bus.crypto import keyring

    print(keyring.new_key())


@secret.command(name="rotate-key")
async def rotate_key(*, region: Region = None) -> Exit:
    """Re-encrypt every secret with the first key of COVEY_SECRETS_KEY. No task is restarted."""
    async with connect(region) as client:
        rotation = await client.rotate_secrets_key()
    say(f"Re-encrypted {counted(rotation.encrypted, 'stored value')} with key {rotation.key}.")
    for problem in rotation.unreadable:
        warn(problem)
    if rotation.unreadable:
        return Exit.NO
    say("No secret needs any other key now.")
    return Exit.YES


def add_set_command(app: App, kind: type[Secret | Config]) -> None:
    def command(
        name: Name,
        /,
        *,
        from_file: FromFile = "-",
        allow_empty: AllowEmpty = False,
        namespace: Namespace = DEFAULT_NAMESPACE,
        detach: Detach = False,
        timeout: Timeout = None,
        region: Region = None,
    ) -> Exit:
        deadline = Deadline.from_flag(timeout)
        value = _read_value(kind, name, from_file)  # Off the event loop, so Ctrl-C can end it.

        async def run() -> Exit:
            async with connect(region) as client:
                store = client.set_secret if kind is Secret else client.set_config
                done = await store(name, value, namespace=namespace, allow_empty=allow_empty)
                empty = "" if value else "; it is empty"
                say(f"{noun} {service_label(namespace, name)}: {done.outcome}{empty}")
                target = partial(WaitTarget, client, namespace, deadline=deadline, region=region)
                waits = _report_users(done, target)
                return Exit.YES if detach else await run_waits(waits)

        return asyncio.run(run())

    noun = kind.__name__.lower()
    summary = f"Create or change a {noun}, and wait until the services that use it are redeployed."
    app.command(command, name="set", help=summary)


add_set_command(secret, Secret)


def _read_value(kind: type[Secret | Config], name: str, file: str) -> bytes:
    """One byte more than is allowed is enough to refuse an endless file."""
    try:
        if file != "-":
            with Path(file).open("rb") as opened:
                return opened.read(MAX_VALUE_BYTES + 1)
        if sys.stdin.isatty():
            if kind is Secret:
                return getpass.getpass(f"Value of {clean_lines(name)}: ").encode()
            warn("Type the config, and end it with Ctrl-D.")
        return sys.stdin.buffer.read(MAX_VALUE_BYTES + 1)
    except EOFError:
        raise CoveyError("no value was given; nothing was changed") from None
    except OSError as error:
        raise CoveyError(f"cannot read {file}: {error.strerror}") from None


def _report_users(done: ContentSet, target: Callable[[str, str], WaitTarget]) -> list[Wait]:
    """Say what follows for each service that uses it. Returns a wait for each that is deployed."""
    waits: list[Wait] = []
    for user in done.services:
        service = target(user.name, user.uid)
        redeployed = done.outcome is not Outcome.UNCHANGED or user.name in done.retried
        if user.behind:
            say(f"{service.label}: {user.behind}")
        elif user.deployment and redeployed:
            say(f"{service.label}: deploying version {user.version}")
        if user.deployment and redeployed:
            waits.append(partial(DeploymentWait(service).until_deployed, user.deployment))
    return waits
