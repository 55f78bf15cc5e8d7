"""What a cache and the controller runtime need: list, watch, commit and lease."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

from covey.bus.store.commit import Commit, Position
from covey.bus.store.wire import Entry
from covey.schemas.objects.kinds import Kind

LeaseAction = Literal["acquire", "renew", "release", "check"]


class LogSlice(NamedTuple):
    head: Position
    entries: list[Entry]
    """Entries after the position asked for. Older ones may have been trimmed in silence."""


class Leases(Protocol):
    """The store, or the API for a user's controller. It raises `Unavailable` when out of reach."""

    async def lease(
        self, action: LeaseAction, name: str, token: str, seconds: float, settled: bool
    ) -> bool: ...


class Backend(Leases, Protocol):
    """Every coroutine here raises `Unavailable` when the store cannot be used."""

    def now(self) -> datetime:
        """The store's clock, which all controllers share. It never steps back."""
        ...

    async def scan(self, kind: Kind) -> list[bytes]:
        """A record for each object. It is not a snapshot until the log is replayed over it."""
        ...

    async def read_log(self, after: Position | None) -> LogSlice:
        """With no position, only the head."""
        ...

    def watch(self, receive: Callable[[Entry | None], None]) -> None:
        """Follow commits, which may be missed. None is a hint to read the log."""
        ...

    async def commit(self, commit: Commit) -> Entry | Position:
        """The new entry; or only its position, if this commit had already landed."""
        ...
