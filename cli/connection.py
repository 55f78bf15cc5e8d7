"""The client for the API that the command was pointed at."""

from covey.cli.config import find_target
from covey.client import Client


def connect(region: str | None) -> Client:
    return Client(*find_target(region))
