"""A commit: changes that land together, and the revisions that they were decided on."""

import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from covey.bus.cache.view import Change
from covey.schemas.objects.gc import Sweep
from covey.schemas.objects.kind_info import API
from covey.schemas.objects.kinds import PARTS, Kind, Stored

Revisions = tuple[int, ...]
"""For each part of an object, the sequence number of the commit that wrote it; 0 for none."""


class Position(NamedTuple):
    """A place in the store's history. A new era begins whenever that may have been rewound."""

    era: int
    sequence: int

    def __str__(self) -> str:
        return f"{self.era}-{self.sequence}"


class Guard(NamedTuple):
    """A part that a decision read and did not write."""

    kind: Kind
    key: str
    part: str

    @property
    def part_number(self) -> int:
        return PARTS[self.kind].index(self.part)


class Write(NamedTuple):
    kind: Kind
    key: str
    old: Stored | None
    new: Stored | None
    revisions: Revisions


@dataclass(frozen=True, slots=True)
class Commit:
    writer: str
    era: int
    writes: list[Write]
    guards: dict[Guard, int]
    token: str = ""
    """The writer's lease. Only the API writes without one."""
    private: Mapping[str, bytes | None] = field(default_factory=dict[str, bytes | None])
    """Values for the side hash, which appear in no log entry. None deletes one."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


def merge(changes: Iterable[Change], revisions: Callable[[Kind, str], Revisions]) -> list[Write]:
    """One write per object, from its first `old` to its last `new`."""
    writes: dict[tuple[Kind, str], Write] = {}
    for change in changes:
        obj = change.obj
        kind, key = type(obj), obj.metadata.key
        earlier = writes.get((kind, key))
        old = earlier.old if earlier else change.old
        expected = revisions(kind, key) if old else (0,) * len(PARTS[kind])
        writes[kind, key] = Write(kind, key, old, change.new, expected)
    return [write for write in writes.values() if write.old or write.new]


def adds_objects(changes: Iterable[Change | Write]) -> bool:
    """A request to collect garbage does not count."""
    return any(each.old is None and not isinstance(each.new, Sweep) for each in changes)


def needs_room(commit: Commit) -> bool:
    """Whether a full Redis refuses the commit. It takes those that report or make room.

    A controller's updates add little but log entries, which are trimmed. A user's may add tasks.
    """
    if commit.writer != API:
        return adds_objects(commit.writes)
    return not any(write.new is None or write.kind is Sweep for write in commit.writes)
