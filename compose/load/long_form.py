"""Brings one file into the long form: checks its keys, expands short forms and converts types."""

import re
from collections.abc import Iterator
from typing import cast

from covey.compose.load.findings import Findings
from covey.compose.load.merging import without_repeats
from covey.compose.load.schema import PROJECT, SERVICE
from covey.compose.load.shapes import Fields, Free, ListOf, MapOf, Scalar, Shape, Short
from covey.compose.load.values import DROPPED, OVERRIDE, RESET, Value
from covey.schemas.errors import closest, explained, suggest
from covey.schemas.manifest.field_types import EXTENSION_PREFIX
from covey.schemas.manifest.reader.tree import COMPLEX_KEY
from covey.schemas.manifest.rules import Path as KeyPath

_NAME = re.compile(r"[a-zA-Z0-9._-]+")
_FEW_KEYS = 12
_OLDER_KEYS = {
    "dockerfile": "build.dockerfile",
    "log_driver": "logging.driver",
    "log_opt": "logging.options",
    "net": "network_mode",
    "volume_driver": "the volume's driver",
    "env": "environment",
}


def long_form(document: Value, findings: Findings) -> Value:
    """What has a problem is dropped."""
    return _Reader(findings).read(document, PROJECT, ())


class _Reader:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._guesses: dict[tuple[str, int], tuple[str | None, str]] = {}

    def read(self, value: Value, shape: Shape, path: KeyPath) -> Value:
        if value.dropped or value.data is None:
            return value
        try:
            if COMPLEX_KEY in value.fields:
                raise _Misshapen('put quotes around a value with a template, as in "{{.Node.ID}}"')
            match shape:
                case Scalar():
                    return self._scalar(value, shape)
                case Fields():
                    return self._fields(value, shape, path)
                case MapOf():
                    return self._map(value, shape, path)
                case ListOf():
                    return self._list(value, shape, path)
                case Free():
                    return value
        except ValueError as error:
            self._reject(value, path, error, secret=getattr(shape, "secret", False))
            return value

    def _reject(self, value: Value, path: KeyPath, error: ValueError, *, secret: bool) -> None:
        message = str(error)
        if not (secret or isinstance(error, _Misshapen)):
            message = explained(value.written, f"{_subject(value)} {message}")
        self._findings.reject(value, path, message)

    def _scalar(self, value: Value, shape: Scalar) -> Value:
        if not isinstance(value.data, str):
            raise _Misshapen(f"must be a single value, not {_kind(value)}; if it is text, quote it")
        return value.holding(shape.parse(value.data))

    def _expand(self, value: Value, short: Short | None, path: KeyPath) -> Value:
        if not short or not isinstance(value.data, str):
            return value
        long = short(value.data, lambda message: self._findings.warn(value.origin, path, message))
        self._findings.spend(value.origin, path, _count(long))
        return value.holding(value.derive(long).data)

    def _fields(self, value: Value, shape: Fields, path: KeyPath) -> Value:
        if shape.or_else and isinstance(value.data, str):
            return self._scalar(value, shape.or_else)
        value = self._expand(value, shape.short, path)
        _expect(value, dict, "a mapping")
        if shape.rewrite:
            shape.rewrite(value)
        fields: dict[str, Value] = {}
        for key, each in value.fields.items():
            if known := shape.keys.get(key):
                if each.data is None and each.tag == OVERRIDE:
                    fields[key] = Value(DROPPED, each.origin, tag=RESET)
                # A null command takes back an earlier file's. Any other null says nothing.
                elif each.data is not None or key in shape.defaults:
                    fields[key] = self.read(each, known, (*path, key))
            elif key.startswith(EXTENSION_PREFIX):
                fields[key] = each
            else:
                meant, advice = self._guess(key, shape)
                self._findings.reject(each, (*path, key), f"unknown key; {advice}")
                if meant:
                    fields.setdefault(meant, each)  # So that it is not also called missing.
        return value.holding(fields)

    def _guess(self, key: str, shape: Fields) -> tuple[str | None, str]:
        """Guessing is slow, and an alias may repeat one unknown key many times."""
        if (asked := (key, id(shape))) not in self._guesses:
            self._guesses[asked] = closest(key, shape.keys), _advice(key, shape)
        return self._guesses[asked]

    def _map(self, value: Value, shape: MapOf, path: KeyPath) -> Value:
        if shape.entry and isinstance(value.data, list):
            value = value.holding(dict(self._entries_as_keys(value, shape, path)))
        _expect(value, dict, "a mapping or a list" if shape.entry else "a mapping")
        items: dict[str, Value] = {}
        for key, each in value.fields.items():
            if shape.names and not _NAME.fullmatch(key):
                advice = explained(key, "use letters, digits, dots, hyphens and underscores")
                self._findings.reject(each, (*path, key), f"is not a valid name; {advice}")
            if each.data is None:
                is_mapping = isinstance(shape.item, Fields) and not shape.item.nullable
                each = each.holding({} if is_mapping else shape.null)
            items[key] = self.read(each, shape.item, (*path, key))
        return value.holding(items)

    def _entries_as_keys(
        self, value: Value, shape: MapOf, path: KeyPath
    ) -> Iterator[tuple[str, Value]]:
        for index, each in enumerate(value.entries):
            if each.dropped or each.data in ("", None) or not shape.entry:
                continue
            try:
                _expect_text(each)
                key, data = shape.entry(each.data)
                if not key:
                    raise ValueError("has no name before its =")
                yield key, each.derive(data)
            except ValueError as error:
                self._reject(each, (*path, index), error, secret=True)

    def _list(self, value: Value, shape: ListOf, path: KeyPath) -> Value:
        value = self._expand(value, shape.short, path)
        if shape.pair and isinstance(value.data, dict):
            value = value.holding(list(_keys_as_entries(value, shape.pair)))
        _expect(value, list, "a list")
        entries: list[Value] = []
        for index, each in enumerate(value.entries):
            at = (*path, index)
            if each.data is None:
                self._findings.reject(each, at, "is empty; remove it, or quote it if it is text")
            try:
                if each.fields and isinstance(shape.item, Scalar):
                    _expect_text(each)
                spread = shape.spread and isinstance(each.data, str)
                parts = self._expand(each, shape.spread, at).entries if spread else [each]
                entries += [self.read(part, shape.item, at) for part in parts]
            except ValueError as error:
                self._reject(each, at, error, secret=False)
        if shape.whole and any(each.dropped and each.tag != RESET for each in value.entries):
            return value.holding(DROPPED)
        return value.holding(without_repeats(entries, shape))


class _Misshapen(ValueError):
    """Its text is a whole message, which quotes nothing."""


def _expect(value: Value, kind: type, name: str) -> None:
    if not isinstance(value.data, kind):
        raise _Misshapen(f"must be {name}, not {_kind(value)}")


def _expect_text(entry: Value) -> None:
    if entry.fields and COMPLEX_KEY not in entry.fields:
        raise _Misshapen('is read as a mapping, since it has ": " or ends with ":"; quote it')
    _expect(entry, str, "a single value")


def _keys_as_entries(mapping: Value, joint: str) -> Iterator[Value]:
    for key, listed in mapping.fields.items():
        for each in listed.entries or [listed]:
            if each.data is None or isinstance(each.data, str):
                text = key if each.data is None else f"{key}{joint}{each.data}"
                yield Value(text, each.origin, each.written or key)
            else:
                yield each


def _count(data: object) -> int:
    if isinstance(data, dict):
        data = list(cast(dict[str, object], data).values())
    return 1 + sum(map(_count, cast(list[object], data))) if isinstance(data, list) else 1


def _kind(value: Value) -> str:
    data: object = value.data
    if isinstance(data, str):
        return "a single value"
    return "a list" if isinstance(data, list) else "a mapping"


def _subject(value: Value) -> str:
    return f"the value of {value.shown}" if "$" in value.written else value.shown


def _advice(key: str, shape: Fields) -> str:
    if not closest(key, shape.keys):
        if shape is SERVICE and key in _OLDER_KEYS:
            return f"use {_OLDER_KEYS[key]}"
        for name, inner in shape.keys.items():
            if isinstance(inner, Fields) and key in inner.keys:
                return f"it belongs under {name}"
        if shape is not SERVICE and key in SERVICE.keys:
            return "it belongs directly under a service; check the indentation"
        if len(shape.keys) > _FEW_KEYS:
            return explained(key, "check its spelling and indentation, or start it with x-")
    return suggest(key, shape.keys)
