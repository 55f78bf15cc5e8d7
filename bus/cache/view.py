"""A process's picture of the store: objects by kind, and indexes that follow them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from covey.schemas.objects.kinds import Kind, S, Stored

G = TypeVar("G", bound=Hashable)
K = TypeVar("K", bound=Hashable)
IndexT = TypeVar("IndexT", bound="Index")


class Change(NamedTuple):
    """An object before and after. `old` is None for a creation, `new` for a deletion.

    A part that did not change is the same Python object on both sides, so `is` compares parts.
    """

    old: Stored | None
    new: Stored | None

    @property
    def obj(self) -> Stored:
        obj = self.new or self.old
        assert obj is not None
        return obj


Listener = Callable[[list[Change] | None], None]
"""Told of each commit's changes once the view holds them all; None after a relist."""


class Index(ABC):
    """Something derived from the objects of `kinds`, kept current one change at a time."""

    kinds: ClassVar[tuple[Kind, ...]]

    @abstractmethod
    def update(self, old: Any, new: Any) -> None:
        """Account for a change. `update(new, old)` must undo it."""


class Grouping(Index, Generic[K, S]):
    """Objects filed under `group_of(obj)`; those for which that is None are left out."""

    def __init__(self) -> None:
        self.groups: dict[K, dict[str, S]] = {}

    @abstractmethod
    def group_of(self, obj: S, /) -> K | None: ...

    def __getitem__(self, group: K) -> Mapping[str, S]:
        """The group's objects by uid."""
        return self.groups.get(group, _NOTHING)

    def update(self, old: S | None, new: S | None) -> None:
        after = self.group_of(new) if new else None
        if new and after is not None:
            members = self.groups.get(after) or self.groups.setdefault(after, {})
            stays = new.metadata.uid in members
            members[new.metadata.uid] = new
            if stays:
                return
        if old and (before := self.group_of(old)) is not None:
            members = self.groups[before]
            del members[old.metadata.uid]
            if not members:
                del self.groups[before]


_NOTHING: Mapping[str, Any] = MappingProxyType({})


def count_in(groups: dict[G, dict[K, int]], group: G, key: K, step: int) -> None:
    """Add `step` to a count. What reaches zero is dropped, so an undone change leaves no trace."""
    counts = groups.get(group)
    if counts is None:
        groups[group] = {key: step}
    elif total := counts.get(key, 0) + step:
        counts[key] = total
    elif len(counts) > 1:
        del counts[key]
    else:
        del groups[group]


def add_or_discard(groups: dict[G, set[K]], group: G, member: K, step: int) -> None:
    """Add the member for a positive step, and remove it for a negative one."""
    if step > 0:
        groups.setdefault(group, set()).add(member)
    elif members := groups.get(group):
        members.discard(member)
        if not members:
            del groups[group]


class View:
    """The objects of some kinds, as of one commit. Asking for another kind is a KeyError."""

    def __init__(self, kinds: Iterable[Kind]) -> None:
        self._objects: dict[Kind, dict[str, Any]] = {kind: {} for kind in kinds}
        self._indexes: dict[type[Index], Any] = {}
        self._followers: dict[Kind, list[Index]] = {kind: [] for kind in self._objects}

    def get(self, kind: type[S], key: str) -> S | None:
        return self._objects[kind].get(key)

    def all(self, kind: type[S]) -> Mapping[str, S]:
        return self._objects[kind]

    def index(self, shape: type[IndexT]) -> IndexT:
        """The index of that class. It is built on first use and kept current from then on."""
        index: IndexT | None = self._indexes.get(shape)
        if index is None:
            index = self._indexes[shape] = shape()
            for kind in shape.kinds:
                self._followers[kind].append(index)
                for obj in self._objects[kind].values():
                    index.update(None, obj)
        return index

    def put(self, kind: Kind, key: str, new: Stored | None) -> Change:
        """Set or remove one object. For the cache and tests: a decision only reads."""
        objects = self._objects[kind]
        old = objects.get(key)
        if new is None:
            objects.pop(key, None)
        else:
            objects[key] = new
        for index in self._followers[kind]:
            index.update(old, new)
        return Change(old, new)

    @contextmanager
    def supposing(self) -> Generator[Callable[[Change], None]]:
        """Try changes out; they are undone on leaving. Never `await` inside."""
        undo: list[tuple[Kind, str, Stored | None]] = []

        def suppose(change: Change) -> None:
            kind, key = type(change.obj), change.obj.metadata.key
            undo.append((kind, key, self.put(kind, key, change.new).old))

        try:
            yield suppose
        finally:
            for kind, key, old in reversed(undo):
                self.put(kind, key, old)
