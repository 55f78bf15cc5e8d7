"""The Python client of Covey's HTTP API."""

from .client import Client
from .errors import ClientError, Conflict, Invalid, NotFound, Refused, Unauthorized, Unavailable

__all__ = [
    "Client",
    "ClientError",
    "Conflict",
    "Invalid",
    "NotFound",
    "Refused",
    "Unauthorized",
    "Unavailable",
]
