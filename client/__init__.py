"""The Python client of Covey's HTTP API."""

from .client import Client
from .errors import (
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
from .mirror import Change, Snapshot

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
