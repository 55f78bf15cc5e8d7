"""A manifest in the making, which remembers the Compose key behind each of its fields."""

import re
from copy import deepcopy
from typing import Any, cast

from covey.compose.convert.setting import Setting, spelt
from covey.schemas.manifest.rules import Path

_FIELD_IN_TEXT = re.compile(r"\bspec(?:\.[\w-]+|\[\d+\])+")


class Draft:
    def __init__(self, kind: str, name: str, namespace: str, source: Setting) -> None:
        self.document: dict[str, Any] = {
            "apiVersion": "covey/v1",
            "kind": kind,
            "metadata": {"name": name, "namespace": namespace},
            "spec": {},
        }
        self.identity = (kind, name)
        self.source = source
        self.advice = ""
        """The way out of any problem with the spec, if the problem cannot know it."""
        self._sources: dict[str, Path] = {}

    def put(self, field: str | Path, setting: Setting) -> None:
        """Sets a field of the spec, such as `task.user`, unless the setting has no value."""
        if setting.given:
            self.put_at(_in_spec(field), setting)

    def put_if(self, field: str | Path, setting: Setting) -> None:
        """As `put`, but false, zero and empty values are left out too."""
        if setting:
            self.put(field, setting)

    def put_each(self, field: str | Path, mapping: Setting) -> None:
        for entry in mapping.members():
            if entry.given:
                self.put_at((*_in_spec(field), entry.key), entry)

    def append(self, field: str | Path, setting: Setting) -> None:
        path = _in_spec(field)
        entries: list[Any] = self._parent(path).setdefault(path[-1], [])
        self._sources.setdefault(spelt(path), setting.path)
        self._sources[spelt((*path, len(entries)))] = setting.path
        entries.append(setting.value)

    def put_at(self, path: Path, setting: Setting) -> None:
        self._parent(path)[path[-1]] = deepcopy(setting.value)
        self._sources[spelt(path)] = setting.path

    def adopt(self, field: Path, other: "Draft", theirs: Setting) -> None:
        """Sets a field to a part of another draft's spec, with the keys behind that part."""
        old, new = spelt(_in_spec(theirs.path)), spelt(_in_spec(field))
        self.put(field, Setting(theirs.value, other.source_of(old)))
        for key, source in other._sources.items():
            if _within(key, old):
                self._sources[new + key.removeprefix(old)] = source

    def get(self, field: str) -> Any:
        found = Setting(self.document["spec"])
        for key in field.split("."):
            found = found[key]
        return found.value

    def overlay(self, path: Path, setting: Setting) -> None:
        """Mappings are merged, null takes a field away, and anything else replaces it."""
        parent, field = self._parent(path), spelt(path)
        if not (setting.is_mapping and type(parent.get(path[-1])) is dict):
            if isinstance(parent.pop(path[-1], None), dict | list):
                sources = self._sources.items()
                self._sources = {key: each for key, each in sources if not _within(key, field)}
            if setting.given:
                self.put_at(path, setting.holding({}) if setting.is_mapping else setting)
        for entry in setting.members():
            self.overlay((*path, entry.key), entry)
        for index, entry in enumerate(setting):
            self._trace((*path, index), entry)

    def source_of(self, field: str) -> Path:
        """The Compose key behind a field as a problem spells it, or behind what is around it."""
        if around := [key for key in self._sources if _within(field, key)]:
            return self._sources[max(around, key=len)]
        inside = (source for key, source in self._sources.items() if _within(key, field))
        return next(inside, self.source.path) if field.count(".") > 1 else self.source.path

    def reworded(self, message: str) -> str:
        """With Compose's keys in place of the fields that the message names."""

        def key(field: re.Match[str]) -> str:
            source = self.source_of(field[0])
            return field[0] if source == self.source.path else spelt(source)

        return _FIELD_IN_TEXT.sub(key, re.sub(r"(?<= )(?=resources\.)", "spec.task.", message))

    def _trace(self, path: Path, setting: Setting) -> None:
        self._sources[spelt(path)] = setting.path
        for entry in (*setting, *setting.members()):
            self._trace((*path, entry.path[-1]), entry)

    def _parent(self, path: Path) -> dict[Any, Any]:
        parent: dict[Any, Any] = self.document
        for key in path[:-1]:
            parent = cast("dict[Any, Any]", parent.setdefault(key, {}))
        return parent


def _in_spec(field: str | Path) -> Path:
    return ("spec", *(field.split(".") if isinstance(field, str) else field))


def _within(field: str, outer: str) -> bool:
    return f"{field}.".startswith((f"{outer}.", f"{outer}["))
