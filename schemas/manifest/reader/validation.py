"""Fills a manifest's model from a tree, by the types and rules that its fields declare.

The model's own validator cannot take the tree. It gives no value once one field is invalid, and
the rules that compare fields must still check the rest.
"""

import re
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from covey.schemas.base import adapter, to_json
from covey.schemas.errors import one_of, printable, quoted, suggest
from covey.schemas.manifest.field_types import FieldType, fields_of, is_ignored
from covey.schemas.manifest.limits import MAX_SPEC_BYTES
from covey.schemas.manifest.models.content import ContentSource
from covey.schemas.manifest.reader.hints import (
    list_advice,
    mapping_advice,
    model_advice,
    unknown_field_advice,
)
from covey.schemas.manifest.reader.report import Report
from covey.schemas.manifest.reader.tree import COMPLEX_KEY, Node
from covey.schemas.manifest.rules import Path, Scope, cross_checks_of
from covey.schemas.manifest.values import read_whole_number
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.units import describe_size

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def validate(model: type[AnyManifest], root: Node, report: Report) -> AnyManifest:
    """The manifest with its defaults. A value that `report` has as invalid is a placeholder."""
    of = FieldType(model)
    manifest = _or_placeholder(of, _Reader(model, report).value(of, root, ()))
    # A secret's or config's value has a limit of its own.
    if (
        not isinstance(manifest.spec, ContentSource)
        and len(to_json(manifest.spec)) > MAX_SPEC_BYTES
    ):
        limit = describe_size(MAX_SPEC_BYTES)
        report.add(("spec",), f"is larger than the limit of {limit} as JSON")
    else:
        _cross_check(of, manifest, report.scope, report)
    return manifest


class _Reader:
    def __init__(self, manifest: type[AnyManifest], report: Report) -> None:
        self._manifest = manifest
        self._report = report

    def value(self, of: FieldType, node: Node, path: Path) -> Any:
        """What the node means as this type. None if it is invalid, which is then reported."""
        try:
            if of.is_model:
                value = self._model(of.type, _spelt_out(of, node), path)
            elif of.key and of.item:
                value = self._mapping(of.key, of.item, node, path)
            elif of.item:
                value = self._list(of.item, of.parse, node, path)
            else:
                value = _scalar(of, node)
            # A rule about a whole list or mapping would be misled by a placeholder in it.
            if not of.item or self._report.scope.valid(path):
                for rule in of.rules:
                    value = rule.check(value)
            return value
        except ValidationError as error:
            for each in error.errors():
                self._report.add(path + each["loc"], each["msg"])
            self._report.invalidate(path)
        except ValueError as error:
            self._report.reject(path, str(error))

    def _model(self, model: Any, node: Node, path: Path) -> Any:
        known, report = fields_of(model), self._report
        # `ports: {http: }` declares a port.
        entries = {} if node.null or node.value is None else node.value
        if not isinstance(entries, dict):
            advice = model_advice(model, node)
            raise ValueError(f"must be a mapping, not {_describe(node)}; {advice}")
        values: dict[str, Any] = {}
        for name, entry in entries.items():
            if name in known:
                value = None if entry.null else self.value(known[name].of, entry, (*path, name))
                if value is not None:
                    values[name] = value
            elif not is_ignored(model, name):
                advice = unknown_field_advice(self._manifest, model, path, name, report)
                report.add((*path, name), f"unknown field; {advice}")
        for name, field in known.items():
            if field.required and name not in values:
                # One that was invalid, misspelt or misplaced is not missing too.
                if report.scope.valid((*path, name)):
                    choices = () if path else field.of.choices
                    advice = f'; add "{name}: {choices[0]}"' if choices else ""
                    report.add((*path, name), f"is required{advice}")
                report.invalidate((*path, name))
                values[name] = _or_placeholder(field.of)
        made = model(**values)
        return made.with_defaults(values) if hasattr(model, "with_defaults") else made

    def _mapping(self, key: FieldType, item: FieldType, node: Node, path: Path) -> dict[str, Any]:
        if not isinstance(node.value, dict):
            found = f"{_describe(node)}{mapping_advice(item, node)}"
            raise ValueError(f'must be a mapping of "name: value" pairs, not {found}')
        values: dict[str, Any] = {}
        for name, entry in node.value.items():
            # JSON's null leaves a variable or a label out. YAML's has a text, which is kept.
            if entry.null and entry.value is None and not item.is_model:
                continue
            value = _or_placeholder(item, self.value(item, entry, (*path, name)))
            # A badly named port is still there for the fields that refer to it.
            values[self.value(key, Node(name), (*path, name)) or printable(name)] = value
        return values

    def _list(
        self, item: FieldType, split: Callable[[str], Any] | None, node: Node, path: Path
    ) -> tuple[Any, ...]:
        entries = node.value
        if split and isinstance(entries, str):
            entries = [Node(word) for word in split(entries)]
        if not isinstance(entries, list):
            first = next(iter(fields_of(item.type))) if item.is_model else None
            example = f"[{{{first}: a, ...}}]" if first else "[a, b]"
            found = f"{_describe(node)}{list_advice(item, node)}"
            raise ValueError(f"must be a list, as in {example}, not {found}")
        values = (self.value(item, entry, (*path, index)) for index, entry in enumerate(entries))
        return tuple(_or_placeholder(item, value) for value in values)


def _spelt_out(of: FieldType, node: Node) -> Node:
    """The mapping that a model's short form stands for. Any other node is returned as it is."""
    if of.parse and isinstance(node.value, str) and not node.null:
        return Node({name: Node(text) for name, text in of.parse(node.value).items()})
    return node


def _or_placeholder(of: FieldType, value: Any = None) -> Any:
    """The value or, in place of an invalid one, any value of the type."""
    if value is not None:
        return value
    if of.is_model:
        required = (each for each in fields_of(of.type).values() if each.required)
        return of.type(**{each.name: _or_placeholder(each.of) for each in required})
    return 1 if of.type is int else next(iter(of.choices), None) or of.type()


def _cross_check(of: FieldType, value: Any, scope: Scope, report: Report) -> None:
    """Run the rules that compare fields, of every model in the value."""
    if of.item:
        for key, item in value.items() if of.key else enumerate(value):
            _cross_check(of.item, item, scope.at(key), report)
        return
    for alias, field in fields_of(of.type).items():
        if (child := getattr(value, field.name)) and field.of.holds_models:
            _cross_check(field.of, child, scope.at(alias), report)
    if hasattr(value, "is_whole") and not value.is_whole(scope):
        return  # It is laid over another value, and the result is what must make sense.
    for check in cross_checks_of(of.type):
        for path, message in check(value, scope):
            report.add(scope.absolute(path), message)


def _scalar(of: FieldType, node: Node) -> Any:
    if isinstance(text := node.value, str):
        if parse := of.parse or _PARSERS.get(of.type):
            return parse(text)
        if not of.choices:
            return adapter(of.type).validate_python(text)
        if text not in of.choices:
            raise ValueError(f"unknown value {quoted(text)}; {suggest(text, of.choices)}")
        return text
    if isinstance(node.value, dict) and COMPLEX_KEY in node.value:
        raise ValueError('put quotes around a value with a template, as in "{{.Ports.http}}"')
    if node.value is None and not node.null:
        raise ValueError("has no value; inside { }, put quotes around a value with a comma")
    advice = "; if it is text, quote it" if of.type is str and not node.null else ""
    advice = f"; use {one_of(of.choices)}" if of.choices else advice
    raise ValueError(f"must be a single value, not {_describe(node)}{advice}")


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


def _check_text(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise ValueError("contains half of a surrogate pair, which is not a character")
    return text


def _parse_bool(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"must be true or false, not {quoted(text)}")
    return _BOOLEANS[text.lower()]


# pydantic's own would also take `1_0` for a number, and `t` or `1` for true.
_PARSERS: dict[Any, Callable[[str], Any]] = {
    str: _check_text,
    int: read_whole_number,
    bool: _parse_bool,
}
