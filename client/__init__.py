"""The Python client of Covey's HTTP API."""

from .client import Client
from .errors import ClientError, Conflict, Gone, Invalid, NotFound, Refused, TimedOut, Unauthorized, Unavailable

__all__ = [
    "Client",
    "ClientError",
    "Conflict",
    "Gone",
    "TimedOut",
    "Invalid",
    "NotFound",
    "Refused",
    "Unauthorized",
    "Unavailable",
]
