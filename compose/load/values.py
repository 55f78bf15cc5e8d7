"""The tree that the loader works on. Each value remembers where it was written."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from covey.compose.project import Origin
from covey.schemas.errors import quoted
from covey.schemas.manifest.rules import Path as KeyPath

RESET, OVERRIDE = "!reset", "!override"
DROPPED: Any = object()
"""The data of a value that was reset or has a problem. It still overrides earlier files."""


@dataclass(slots=True, eq=False)
class Value:
    data: Any
    """A scalar, None, DROPPED, a list of values or a mapping of names to values."""
    origin: Origin
    written: str = ""
    """A scalar's text before interpolation."""
    tag: str | None = None

    @property
    def shown(self) -> str:
        """For a message. The text after interpolation could hold a secret."""
        return quoted(self.written)

    @property
    def dropped(self) -> bool:
        return self.data is DROPPED

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.data, dict)

    @property
    def fields(self) -> "dict[str, Value]":
        data: object = self.data
        return cast(dict[str, Value], data) if isinstance(data, dict) else {}

    @property
    def entries(self) -> "list[Value]":
        data: object = self.data
        return cast(list[Value], data) if isinstance(data, list) else []

    def drop(self) -> None:
        self.data = DROPPED

    def holding(self, data: Any) -> "Value":
        """Other data, as if it were written here."""
        return Value(data, self.origin, self.written, self.tag)

    def derive(self, data: object) -> "Value":
        """Plain data as a tree that was all written here, such as the long form of a short one."""
        if isinstance(data, dict):
            data = {key: self.derive(each) for key, each in cast(dict[str, object], data).items()}
        elif isinstance(data, list):
            data = [self.derive(each) for each in cast(list[object], data)]
        return Value(data, self.origin, self.written)

    def get(self, *path: str) -> Any:
        """The data at a path, or None if there is none."""
        found = next(self.find(*path), None)
        return found.data if found else None

    def find(self, *pattern: str) -> "Iterator[Value]":
        """The values that match a path, in which `*` is any key or index."""
        return (value for _, value in self.matches(*pattern))

    def matches(self, *pattern: str) -> "Iterator[tuple[KeyPath, Value]]":
        """As `find`, with the path of each."""
        if not pattern:
            if not self.dropped:
                yield (), self
            return
        step = pattern[0]
        if step == "*":
            children = [*self.fields.items(), *enumerate(self.entries)]
        else:
            children = [(step, self.fields[step])] if step in self.fields else []
        for key, child in children:
            for path, value in child.matches(*pattern[1:]):
                yield (key, *path), value

    def walk(self) -> "Iterator[Value]":
        yield self
        for child in self.entries or self.fields.values():
            yield from child.walk()

    def copy(self) -> "Value":
        """A deep copy without tags, which speak only of the place where they were written."""
        data = self.data
        if isinstance(data, dict):
            data = {key: each.copy() for key, each in self.fields.items() if each.tag != RESET}
        elif isinstance(data, list):
            data = [each.copy() for each in self.entries]
        return Value(data, self.origin, self.written)

    def plain(self) -> Any:
        data: object = self.data
        if isinstance(data, dict):
            return {key: each.plain() for key, each in self.fields.items() if not each.dropped}
        if isinstance(data, list):
            return [each.plain() for each in self.entries if not each.dropped]
        return data

    def locate(self, path: KeyPath) -> Origin:
        """Where the value at the path was written, or else the nearest one around it."""
        value = self
        for step in path:
            if isinstance(step, int) and step < len(value.entries):
                value = value.entries[step]
            elif str(step) in value.fields:
                value = value.fields[str(step)]
            else:
                break
        return value.origin
