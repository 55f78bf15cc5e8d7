"""The Python client of Covey's HTTP API."""

from covey.client.client import Client
from covey.client.errors import (
    ClientError,
    Conflict,
    Forbidden,
    Gone,
    Invalid,
    NotFound,
    Refused,
    TimedOut,
    Unauthorized,
    Unavailable,
    UnknownAuthority,
)
from covey.client.watch.filter import Change, Snapshot

__all__ = [
    "Change",
    "Client",
    "ClientError",
    "Conflict",
    "Forbidden",
    "Gone",
    "Invalid",
    "NotFound",
    "Refused",
    "Snapshot",
    "TimedOut",
    "Unauthorized",
    "Unavailable",
    "UnknownAuthority",
]
