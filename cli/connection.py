"""The client for the API that the command was pointed at."""

from ..client import Client
from .config import find_target


def connect(region: str | None) -> Client:
    return Client(*find_target(region))
