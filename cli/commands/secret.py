"""`covey secret`. A value is never an argument, where `ps` would show it."""

import asyncio
import getpass
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from covey.cli.config import connect
from covey.cli.exits import Exit
from covey.cli.options import Detach, Namespace, Region, Timeout
from covey.cli.output.text import clean_lines, counted, say, service_label, warn
from covey.cli.wait.deployment import DeploymentWait
from covey.cli.wait.loop import Deadline, run_waits
from covey.cli.wait.target import WaitTarget
from covey.schemas import Config, CoveyError, Secret
from covey.schemas.api.core import Outcome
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
        return asyncio.run(
            _set(kind, namespace, name, value, allow_empty, None if detach else deadline, region)
        )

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


async def _set(
    kind: type[Secret | Config],
    namespace: str,
    name: str,
    value: bytes,
    allow_empty: bool,
    deadline: Deadline | None,
    region: str | None,
) -> Exit:
    async with connect(region) as client:
        store = client.set_secret if kind is Secret else client.set_config
        done = await store(name, value, namespace=namespace, allow_empty=allow_empty)
        empty = "" if value else "; it is empty"
        say(f"{kind.__name__.lower()} {service_label(namespace, name)}: {done.outcome}{empty}")
        changed = done.outcome is not Outcome.UNCHANGED
        rolling = {
            user: user.deployment
            for user in done.services
            if user.deployment and (changed or user.name in done.retried)
        }
        for user in done.services:
            label = service_label(namespace, user.name)
            if user.behind:
                say(f"{label}: {user.behind}")
            elif user in rolling:
                say(f"{label}: deploying version {user.version}")
        if deadline is None:
            return Exit.YES
        target = partial(WaitTarget, client, namespace, deadline=deadline, region=region)
        return await run_waits(
            partial(DeploymentWait(target(user.name, user.uid)).until_deployed, deployment)
            for user, deployment in rolling.items()
        )
