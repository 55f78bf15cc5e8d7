"""How many requests may stay open at once, so that there is always room for the short ones."""

from collections.abc import Generator
from contextlib import contextmanager
from typing import NamedTuple, Self

from fastapi import HTTPException

_OWN_FILES = 128
"""For Redis, NATS, other regions and the modules that are imported late."""
_SHORT_CONNECTIONS = 1000


class Capacity(NamedTuple):
    connections: int
    streams: int
    """Of events. As many requests again may wait for a change."""

    @classmethod
    def within(cls, open_files: int, max_streams: int) -> Self:
        usable = max(open_files - _OWN_FILES, open_files // 2)
        connections = min(usable, 2 * max_streams + _SHORT_CONNECTIONS)
        return cls(connections, min(max_streams, usable * 2 // 5))


class Quota:
    """Counts one sort of long request."""

    def __init__(self, what: str, most: int, max_streams: int) -> None:
        self._left = most
        limit = "COVEY_MAX_STREAMS" if most == max_streams else "its hard limit on open files"
        self._refusal = (
            f"this API already has {most} {what}, which is its limit; try again later, "
            f"run another API, or raise {limit}"
        )

    @contextmanager
    def one(self) -> Generator[None]:
        if not self._left:
            raise HTTPException(503, self._refusal, {"Retry-After": "5", "Connection": "close"})
        self._left -= 1
        try:
            yield
        finally:
            self._left += 1
