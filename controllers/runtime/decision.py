"""What a controller is given, and what it answers with."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from random import Random
from typing import Any

from covey.bus.cache.view import Change
from covey.bus.store.commit import Guard
from covey.schemas import Metadata
from covey.schemas.objects.kinds import PARTS, S, Stored, assemble

BATCH_OBJECTS = 200
"""How many objects a commit aims to hold at most."""


@dataclass(frozen=True, slots=True)
class Moment:
    """The time and the random numbers, passed in so that a decision can be replayed."""

    now: datetime
    random: Random
    term_began: datetime | None = None
    """When this copy of the controller became the leader."""
    era_began: datetime | None = None
    """When the store last restarted or failed over, and so may have lost commits."""

    def new_uid(self) -> str:
        return f"{self.random.getrandbits(80):020x}"

    def new_metadata(self, name: str, namespace: str | None = None, **fields: Any) -> Metadata:
        """For an object that is created now."""
        uid = self.new_uid()
        return Metadata(name=name, namespace=namespace, uid=uid, created_at=self.now, **fields)


@dataclass(slots=True)
class Decision:
    """Writes that land together or not at all, and when to reconcile the key again.

    A write is refused if the part that it replaces has changed since the view was taken. A key
    whose decision was committed is reconciled again, so one with much to do can stop
    once it is `full`.
    """

    changes: list[Change] = field(default_factory=list[Change])
    guards: list[Guard] = field(default_factory=list[Guard])
    private: dict[str, bytes | None] = field(default_factory=dict[str, bytes | None])
    """For the store's side hash, beside the changes. None deletes a value."""
    wake_at: datetime | None = None
    final: bool = False
    """These writes leave nothing to do, and no other key needs to see them before they land.
    The key is then not reconciled again, and the writes are not tried out on the view."""

    @property
    def full(self) -> bool:
        return len(self.changes) >= BATCH_OBJECTS

    def create(self, obj: S) -> S:
        self.changes.append(Change(None, obj))
        return obj

    def update(self, obj: S, **parts: Any) -> S:
        """Replace those of the named parts that differ, and return the object as it will be."""
        differing = {name: part for name, part in parts.items() if part != getattr(obj, name)}
        if not differing:
            return obj
        kind = type(obj)
        new = assemble(kind, (differing.get(name, getattr(obj, name)) for name in PARTS[kind]))
        self.changes.append(Change(obj, new))
        return new

    def delete(self, obj: Stored) -> None:
        self.changes.append(Change(obj, None))

    def guard(self, obj: Stored, *parts: str) -> None:
        """Refuse the writes if one of these parts, which were only read, has changed."""
        kind, key = type(obj), obj.metadata.key
        for part in parts:
            self.guards.append(Guard(kind, key, part))

    def created(self) -> Iterator[tuple[type, str]]:
        return ((type(c.obj), c.obj.metadata.key) for c in self.changes if c.old is None)

    def deleted(self) -> Iterator[tuple[type, str]]:
        return ((type(c.obj), c.obj.metadata.key) for c in self.changes if c.new is None)

    def subjects(self) -> set[tuple[str, str]]:
        """The kind and key of every object that is written or guarded."""
        written = {(type(c.obj).__name__, c.obj.metadata.key) for c in self.changes}
        return written | {(guard.kind.__name__, guard.key) for guard in self.guards}

    def wake(self, at: datetime) -> None:
        if self.wake_at is None or at < self.wake_at:
            self.wake_at = at

    def due(self, at: datetime, now: datetime) -> bool:
        """Whether `at` has come. If not, the key is woken then."""
        if at > now:
            self.wake(at)
        return at <= now
