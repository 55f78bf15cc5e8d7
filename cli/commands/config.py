"""`covey config`. A config is set just as a secret is."""

import sys

from cyclopts import App

from covey.cli.commands.secret import Name, add_set_command
from covey.cli.config import connect
from covey.cli.options import Namespace, Region
from covey.cli.output.text import clean_lines
from covey.schemas import Config
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE

config = App(name="config")
add_set_command(config, Config)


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
