"""Turns a tree into a Manifest by following the models' fields, and reports what does not fit."""

from typing import Any, NamedTuple, get_args, get_origin

from covey.schemas.base import API_VERSION
from covey.schemas.manifest.field_types import fields_of, is_model, read_scalar, stand_in
from covey.schemas.manifest.limits import MAX_SPEC_BYTES
from covey.schemas.manifest.reader.misplaced import home_of
from covey.schemas.manifest.reader.report import Report, format_path
from covey.schemas.manifest.reader.tree import COMPLEX_KEY, Node, Path
from covey.schemas.manifest.reader.values import KEY_RULES, VALUE_RULES, read_size
from covey.schemas.manifest.values import split_command
from covey.schemas.units import Size
from covey.schemas.wording import closest, printable, quoted, suggest

EXTENSION_PREFIX = "x-"
_SERVER_OWNED = {"status", "rollout"} | {
    f"metadata.{name}"
    for name in ("uid", "revision", "generation", "owner", "createdAt", "changedBy")
}
_REQUIRED_DESPITE_DEFAULT = {
    "apiVersion": f'; add "apiVersion: {API_VERSION}"',
    "kind": '; add "kind: Service"',
}


class _At(NamedTuple):
    path: Path = ()
    pattern: str = ""
    """The path as the tables of rules spell it."""

    def field(self, name: str) -> "_At":
        return _At((*self.path, name), f"{self.pattern}.{name}" if self.path else name)

    def item(self, key: str | int) -> "_At":
        return _At((*self.path, key), f"{self.pattern}.*")


def convert(model: Any, root: Node, report: Report) -> Any:
    """The manifest as written. Where `report` is not sound, it holds a default or a stand-in."""
    return _value(model, root, _At(), report) or stand_in(model)


def _value(shape: Any, node: Node, at: _At, report: Report) -> Any:
    """None if it cannot be read."""
    report.saw(at.path, node.line)
    try:
        value = _typed(shape, node, at, report)
        if (rule := VALUE_RULES.get(at.pattern)) and report.sound(at.path):
            value = rule(value)
    except ValueError as error:
        report.reject(at.path, str(error))
        return None
    return value


def _typed(shape: Any, node: Node, at: _At, report: Report) -> Any:
    content = node.value
    if is_model(shape):
        # `ports: {http: }` declares a port.
        if node.null or content is None:
            content = {}
        if not isinstance(content, dict):
            names = ", ".join(fields_of(shape))
            raise ValueError(f"must be a mapping, not {_describe(node)}; its fields are {names}")
        return _record(shape, content, at, report)
    if get_origin(shape) is dict:
        if not isinstance(content, dict):
            raise ValueError(f'must be a mapping of "name: value" pairs, not {_describe(node)}')
        return _mapping(get_args(shape)[1], content, at, report)
    if get_origin(shape) is tuple:
        return _sequence(get_args(shape)[0], node, at, report)
    if isinstance(content, str):
        return read_size(content) if shape == Size else read_scalar(shape, content)
    if isinstance(content, dict) and COMPLEX_KEY in content:
        raise ValueError('put quotes around a value with a template, as in "{{.Ports.http}}"')
    if content is None and not node.null:
        raise ValueError("has no value; inside { }, put quotes around a value with a comma")
    advice = "; if it is text, quote it" if shape is str and not node.null else ""
    raise ValueError(f"must be a single value, not {_describe(node)}{advice}")


def _record(model: Any, entries: dict[str, Node], at: _At, report: Report) -> Any:
    known = fields_of(model)
    values: dict[str, Any] = {}
    for name, node in entries.items():
        if name not in known:
            _foreign_field(model, name, node, at, report)
        elif not node.null:
            value = _value(known[name].shape, node, at.field(name), report)
            if value is not None:
                values[known[name].name] = value
    for name, field in known.items():
        path, pattern = at.field(name)
        if field.name not in values and (field.required or pattern in _REQUIRED_DESPITE_DEFAULT):
            if report.sound(path):
                report.add(path, "is required" + _REQUIRED_DESPITE_DEFAULT.get(pattern, ""))
            report.spoil(path)
            if field.required:
                values[field.name] = stand_in(field.shape)
    return model(**values)


def _foreign_field(model: Any, name: str, node: Node, at: _At, report: Report) -> None:
    path, pattern = at.field(name)
    extension = not at.path and name.startswith(EXTENSION_PREFIX)
    if "." not in name and (pattern in _SERVER_OWNED or extension):
        return
    advice = suggest(name, fields_of(model))
    if meant := closest(name, fields_of(model)):
        report.spoil((*at.path, meant))
    elif home := home_of(name, model, at.path):
        advice = f"it belongs at {format_path(home)}"
        report.spoil(home)
    report.add(path, f"unknown field; {advice}", node.line)


def _mapping(shape: Any, entries: dict[str, Node], at: _At, report: Report) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, node in entries.items():
        if node.null and node.value is None and not is_model(shape):
            continue
        value = _value(shape, node, at.item(key), report)
        try:
            read_scalar(str, KEY_RULES.get(at.pattern, str)(key))
        except ValueError as error:
            report.reject(at.item(key).path, str(error))
        # A badly named port is still there for the fields that refer to it.
        values[printable(key)] = stand_in(shape) if value is None else value
    return values


def _sequence(shape: Any, node: Node, at: _At, report: Report) -> tuple[Any, ...]:
    items = node.value
    if isinstance(items, str) and at.pattern.endswith((".command", ".entrypoint")):
        if len(items) > MAX_SPEC_BYTES:
            raise ValueError(f"is longer than the limit of {MAX_SPEC_BYTES:,} characters")
        items = [Node(word, node.line) for word in split_command(items)]
    if not isinstance(items, list):
        example = "[{name: a, ...}]" if is_model(shape) else "[a, b]"
        raise ValueError(f"must be a list, as in {example}, not {_describe(node)}")
    values = (_value(shape, item, at.item(index), report) for index, item in enumerate(items))
    return tuple(stand_in(shape) if value is None else value for value in values)


def _describe(node: Node) -> str:
    match node.value:
        case str(text):
            return quoted(text)
        case list():
            return "a list"
        case dict():
            return "a mapping"
        case None:
            return "null"
