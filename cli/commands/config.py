"""`covey config`. A config is set just as a secret is."""

import asyncio
import sys

from cyclopts import App

from covey.cli.commands.secret import AllowEmpty, FromFile, Name, read_value, set_value
from covey.cli.config import connect
from covey.cli.exits import Exit
from covey.cli.options import Detach, Namespace, Region, Timeout
from covey.cli.output.text import clean_lines, warn
from covey.cli.wait.loop import Deadline
from covey.schemas import Config
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE

config = App(name="config")


@config.command(name="set")
def set_config(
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
    """Create or change a config, and wait until the services that use it are redeployed."""
    deadline = Deadline.from_flag(timeout)
    if from_file == "-" and sys.stdin.isatty():
        warn("Type the config, and end it with Ctrl-D.")
    value = read_value(from_file)
    return asyncio.run(
        set_value(Config, namespace, name, value, allow_empty, None if detach else deadline, region)
    )


@config.command(name="get")
async def get_config(
    name: Name, /, *, namespace: Namespace = DEFAULT_NAMESPACE, region: Region = None
) -> None:
    """Print a config's value. It is exact in a pipe or file, and escaped on a terminal."""
    async with connect(region) as client:
        value = await client.config_value(name, namespace=namespace)
    if sys.stdout.isatty():
        print(clean_lines(value.decode(errors="backslashreplace").removesuffix("\n")))
    else:
        sys.stdout.buffer.write(value)
