"""A value of the Compose project that knows its own key."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from covey.schemas.manifest.rules import Path, Scope
from covey.schemas.units import MAX_DURATION, parse_duration


@dataclass(frozen=True)
class Setting:
    """One that the files leave out has the value None, and so has everything inside it."""

    value: Any
    path: Path = ()

    def __getitem__(self, key: str) -> "Setting":
        return Setting(self._mapping().get(key), (*self.path, key))

    def __bool__(self) -> bool:
        return bool(self.value)

    def __iter__(self) -> Iterator["Setting"]:
        """The entries of a list."""
        entries: list[Any] = self.value if self._is(list) else []
        return (Setting(each, (*self.path, index)) for index, each in enumerate(entries))

    def members(self) -> list["Setting"]:
        """The entries of a mapping, sorted by key so that their order in a file has no effect."""
        return [self[key] for key in sorted(self._mapping())]

    def holding(self, value: Any) -> "Setting":
        """Another value, whose problems are reported at this key."""
        return Setting(value, self.path)

    def texts(self) -> Iterator[str]:
        """Every string in the value."""
        if isinstance(self.value, str):
            yield self.value
        for each in (*self, *self.members()):
            yield from each.texts()

    @property
    def key(self) -> str:
        return str(self.path[-1])

    @property
    def given(self) -> bool:
        return self.value is not None

    @property
    def text(self) -> str:
        return "" if self.value is None else str(self.value)

    @property
    def duration(self) -> timedelta:
        """Zero if it is left out. Any other is brought within Covey's range."""
        try:
            return parse_duration(self.value or 0)
        except ValueError:
            return MAX_DURATION if "h" in self.text else timedelta(milliseconds=1)

    @property
    def is_mapping(self) -> bool:
        return self._is(dict)

    def _is(self, kind: type) -> bool:
        return isinstance(self.value, kind)

    def _mapping(self) -> dict[str, Any]:
        return self.value if self.is_mapping else {}


def spelt(path: Path) -> str:
    """As a message writes a path, such as `services.web.ports[0]`."""
    return Scope((), bool, {}).full_path(*path)
