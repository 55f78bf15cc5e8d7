"""Builds, from a manifest's model, the pydantic validator that takes a tree of what users wrote.

It is apart from the model's own validator, so loading a stored object pays for none of the rules.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

from pydantic import PlainValidator
from pydantic_core import CoreSchema, PydanticOmit, SchemaValidator, ValidationError
from pydantic_core import core_schema as core

from covey.schemas.base import adapter
from covey.schemas.errors import printable, quoted
from covey.schemas.manifest.field_types import (
    EXTENSION_PREFIX,
    FieldType,
    fields_of,
    is_manifest,
    server_fields,
)
from covey.schemas.manifest.limits import MAX_PROBLEMS
from covey.schemas.manifest.reader.tree import COMPLEX_KEY, Node
from covey.schemas.manifest.rules import FromText, Rule

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_before = core.no_info_before_validator_function
_after = core.no_info_after_validator_function
_plain = core.no_info_plain_validator_function


class FailureCount:
    """A lower bound on the problems so far. Each costs time and memory, so they are capped."""

    count = 0


@cache
def validator(model: Any, *, lenient: bool = False) -> SchemaValidator:
    """Raises ValidationError with every problem. Its context is a new `FailureCount`.

    A `lenient` one puts a default or a placeholder where a value is invalid, so that the rules
    that compare fields can still check the rest.
    """
    schema = _schema(FieldType(model), lenient)
    return SchemaValidator(_or_placeholder(FieldType(model), schema) if lenient else schema)


def _schema(of: FieldType, lenient: bool) -> CoreSchema:
    if of.is_model:
        schema = _model_schema(of.type, lenient)
    elif of.key and of.item:
        # A badly named port is still there for the fields that refer to it.
        keys = _plain(printable) if lenient else _bounded(_with_rules(of.key, _plain(_check_text)))
        entries = core.dict_schema(keys, _item_schema(of.item, lenient))
        schema = _before(partial(_mapping_entries, of.item.is_model), entries)
    elif of.item:
        items = core.tuple_schema([_item_schema(of.item, lenient)], variadic_item_index=0)
        schema = _before(partial(_list_items, of), items)
    else:
        schema = _before(partial(_scalar_text, of.type is str), _scalar_schema(of))
    return _with_rules(of, schema)


def _with_rules(of: FieldType, schema: CoreSchema) -> CoreSchema:
    for rule in of.marked(Rule):
        schema = _after(rule.check, schema)
    return schema


def _model_schema(model: Any, lenient: bool) -> CoreSchema:
    fields: dict[str, core.TypedDictField] = {}
    for alias, field in fields_of(model).items():
        schema = _schema(field.of, lenient)
        if lenient and field.info.is_required():
            schema = _or_placeholder(field.of, schema)
        elif lenient:
            schema = core.with_default_schema(schema, on_error="omit")
        fields[alias] = core.typed_dict_field(schema, required=field.required and not lenient)
    values = core.typed_dict_schema(fields, extra_behavior="ignore" if lenient else "forbid")
    entries = partial(_model_entries, model, server_fields(model), is_manifest(model))
    return _after(
        partial(_construct, model), core.with_info_before_validator_function(entries, values)
    )


def _item_schema(of: FieldType, lenient: bool) -> CoreSchema:
    schema = _schema(of, lenient)
    return _or_placeholder(of, schema) if lenient else _bounded(schema)


def _scalar_schema(of: FieldType) -> CoreSchema:
    units: list[Any] = [each.func for each in of.marked(PlainValidator)]
    parsers = [each.parse for each in of.marked(FromText)] or units
    parse = parsers[0] if parsers else _PARSERS.get(of.type)
    if parse:
        return _plain(parse)
    schema = core.literal_schema(of.choices) if of.choices else adapter(of.type).core_schema
    return _before(_check_text, schema)


def _construct(model: Any, values: dict[str, Any]) -> Any:
    """A model with defaults that depend on other fields fills them in `with_defaults`."""
    made = model(**values)
    return made.with_defaults(values.keys()) if hasattr(model, "with_defaults") else made


def _bounded(schema: CoreSchema) -> CoreSchema:
    """Counts a list's or a mapping's invalid entries, and skips the rest once there are enough."""

    def validate(entry: Any, handler: Callable[[Any], Any], info: core.ValidationInfo) -> Any:
        failures = cast(FailureCount, info.context)
        if (before := failures.count) > MAX_PROBLEMS:
            raise PydanticOmit
        try:
            return handler(entry)
        except ValidationError:
            failures.count = max(failures.count, before + 1)  # It may be counted already.
            raise

    return core.with_info_wrap_validator_function(validate, schema)


def _or_placeholder(of: FieldType, schema: CoreSchema) -> CoreSchema:
    factory = partial(_placeholder, of)
    return core.with_default_schema(schema, default_factory=factory, on_error="default")


def _placeholder(of: FieldType) -> Any:
    """Any value of the type."""
    if of.is_model:
        required = (each for each in fields_of(of.type).values() if each.info.is_required())
        return of.type(**{each.name: _placeholder(each.of) for each in required})
    return 1 if of.type is int else next(iter(of.choices), None) or of.type()


def _model_entries(
    model: Any, ignored: list[str], is_top: bool, node: Node, info: core.ValidationInfo
) -> dict[str, Node]:
    """A mapping's entries, without the ignored ones and the nulls, which count as left out."""
    known, failures = fields_of(model), cast(FailureCount, info.context)
    if node.null or node.value is None:
        return {}  # `ports: {http: }` declares a port.
    if not isinstance(node.value, dict):
        raise ValueError(
            f"must be a mapping, not {_describe(node)}; its fields are {', '.join(known)}"
        )
    entries: dict[str, Node] = {}
    for name, entry in node.value.items():
        if name in known:
            if not entry.null:
                entries[name] = entry
        elif name not in ignored and not (is_top and name.startswith(EXTENSION_PREFIX)):
            failures.count += 1
            if failures.count > MAX_PROBLEMS + 1:
                continue
            # pydantic cannot report a name that holds half of a surrogate pair.
            entries[name.encode(errors="backslashreplace").decode()] = entry
    return entries


def _mapping_entries(of_models: bool, node: Node) -> dict[str, Node]:
    if not isinstance(node.value, dict):
        raise ValueError(f'must be a mapping of "name: value" pairs, not {_describe(node)}')
    # JSON's null leaves a variable or a label out. YAML's has a text, which is kept.
    entries = node.value.items()
    return {
        key: each for key, each in entries if of_models or not each.null or each.value is not None
    }


def _list_items(of: FieldType, node: Node) -> list[Node]:
    if isinstance(node.value, list):
        return node.value
    if isinstance(node.value, str) and (readers := of.marked(FromText)):
        return [Node(word) for word in readers[0].parse(node.value)]
    example = "[{name: a, ...}]" if of.item and of.item.is_model else "[a, b]"
    raise ValueError(f"must be a list, as in {example}, not {_describe(node)}")


def _scalar_text(wants_text: bool, node: Node) -> str:
    if isinstance(node.value, str):
        return node.value
    if isinstance(node.value, dict) and COMPLEX_KEY in node.value:
        raise ValueError('put quotes around a value with a template, as in "{{.Ports.http}}"')
    if node.value is None and not node.null:
        raise ValueError("has no value; inside { }, put quotes around a value with a comma")
    advice = "; if it is text, quote it" if wants_text and not node.null else ""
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


def _parse_int(text: str) -> int:
    if not (found := re.fullmatch(r"([+-]?[0-9]+)(?:\.0+)?", text.strip())):
        raise ValueError(f"{quoted(text)} is not a whole number")
    if len(found[1]) > 30:
        raise ValueError(f"{quoted(text)} is too large")
    return int(found[1])


def _parse_bool(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"must be true or false, not {quoted(text)}")
    return _BOOLEANS[text.lower()]


# pydantic's own would also take `1_0` for a number, and `t` or `1` for true.
_PARSERS: dict[Any, Callable[[str], Any]] = {str: _check_text, int: _parse_int, bool: _parse_bool}
