"""The manifests as JSON Schema, made from the same models that the reader follows.

It accepts whatever the reader does. Rules that compare fields are the reader's alone.
"""

import ast
import inspect
from itertools import pairwise
from textwrap import dedent
from typing import Any

from pydantic import PlainValidator
from pydantic_core import PydanticUndefined

from covey.schemas.base import adapter
from covey.schemas.manifest.field_types import (
    EXTENSION_PREFIX,
    FieldType,
    fields_of,
    is_manifest,
    server_fields,
)
from covey.schemas.manifest.rules import FromText, Rule
from covey.schemas.objects.kinds import MANIFESTS
from covey.schemas.units import parse_cores, parse_duration, parse_file_mode, parse_size

Schema = dict[str, Any]

_NUMBER = r"(\d+(\.\d+)?|\.\d+)"
# The reader takes every scalar as text, so quotes never matter and `PORT: 80` is fine.
# A unit is listed under its parser.
_SCALARS: dict[Any, Schema] = {
    str: {"type": ["string", "number", "boolean"]},
    int: {"type": ["integer", "string"], "pattern": r"^\s*[+-]?\d+(\.0+)?\s*$"},
    float: {"type": ["number", "string"]},
    bool: {
        "type": ["boolean", "string"],
        "pattern": "^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]"
        "|[Yy][Ee][Ss]|[Nn][Oo]|[Oo][Nn]|[Oo][Ff][Ff])$",
    },
    parse_duration: {
        "type": ["string", "integer"],
        "pattern": rf"^\s*(0|({_NUMBER} ?(ms|[dhms]) ?)+)\s*$",
        "minimum": 0,
        "maximum": 0,
        "errorMessage": "Write a duration with a unit, as in 10s or 1m30s.",
    },
    parse_size: {
        "type": ["string", "number"],
        "pattern": rf"^\s*{_NUMBER} ?([KMGTkmgt][Ii]?)?[Bb]?\s*$",
        "minimum": 0,
        "errorMessage": "Write a size as in 512Mi, 512MB or 2Gi.",
    },
    parse_file_mode: {
        "type": ["string", "integer"],
        "pattern": r"^\s*(0[Oo])?\d+\s*$",
        "minimum": 0,
        "maximum": 777,
        "errorMessage": 'Write a mode in octal, as in "0400".',
    },
    parse_cores: {
        "type": ["number", "string"],
        "pattern": rf"^\s*{_NUMBER}([eE][+-]?\d+)?m?\s*$",
        "minimum": 0,
        "errorMessage": "Write cores, as in 0.5 or 500m.",
    },
}
_IGNORED: Schema = {"description": "Written by Covey, and ignored here.", "doNotSuggest": True}
_EXTENSIONS: Schema = {
    f"^{EXTENSION_PREFIX}": {"description": "Ignored, so YAML anchors can live here."}
}


def manifest_schema() -> Schema:
    """Draft 7, for one YAML document: a manifest, a list of them, or `items`.

    It has conditions and not `anyOf`, so that an editor reports the field at fault.
    """
    definitions: Schema = {}
    (_, manifest), *others = (
        (kind, _schema(FieldType(model), definitions)) for kind, model in MANIFESTS.items()
    )
    for kind, schema in others:
        named = {"type": "object", "properties": {"kind": {"const": kind}}, "required": ["kind"]}
        manifest = {"if": named, "then": schema, "else": manifest}
    listed = {"type": "array", "items": manifest, "description": "Several manifests."}
    wrapped = {
        "properties": {"items": listed} | dict.fromkeys(("continue", "apiVersion", "kind"), True),
        "patternProperties": _EXTENSIONS,
        "additionalProperties": False,
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Covey manifest",
        "if": {"type": "array"},
        "then": listed,
        "else": {
            "if": {"type": "object", "required": ["items"]},
            "then": wrapped,
            "else": manifest,
        },
        "definitions": definitions,
    }


def _schema(of: FieldType, definitions: Schema) -> Schema:
    if of.is_model:
        if of.type.__name__ not in definitions:
            definitions[of.type.__name__] = _model_schema(of.type, definitions)
        return {"$ref": f"#/definitions/{of.type.__name__}"}
    schema: Schema
    if of.key and of.item:
        values = _or_null(_schema(of.item, definitions))
        schema = {"type": ["object"], "additionalProperties": values}
    elif of.item:
        text = _SCALARS[str]["type"] if of.marked(FromText) else ()
        schema = {"type": ["array", *text], "items": _schema(of.item, definitions)}
    elif of.choices:
        schema = {"enum": of.choices}
    else:
        units: list[Any] = [each.func for each in of.marked(PlainValidator)]
        schema = dict(_SCALARS[units[0] if units else of.type])
    for rule in of.marked(Rule):
        schema |= rule.json_schema
    return schema


def _model_schema(model: Any, definitions: Schema) -> Schema:
    descriptions = _attribute_docstrings(model)
    properties: Schema = {}
    for alias, field in fields_of(model).items():
        schema = _schema(field.of, definitions)
        if not field.required:
            schema = _or_null(schema)
        if "$ref" in schema:  # Draft 7 ignores whatever stands beside it.
            schema = {"allOf": [schema]} | ({"type": "object"} if field.required else {})
        if (default := field.info.default) not in (PydanticUndefined, None, ()):
            schema["default"] = adapter(field.info.rebuild_annotation()).dump_python(
                default, mode="json"
            )
        described = {"description": descriptions[field.name]} if field.name in descriptions else {}
        properties[alias] = described | schema
    required = [alias for alias, field in fields_of(model).items() if field.required]
    return {
        # Null is an empty record, as in `ports: {http: }`, or an empty document.
        "type": ["object", "null"],
        "properties": properties | dict.fromkeys(server_fields(model), _IGNORED),
        **({"required": required} if required else {}),
        "additionalProperties": False,
        **({"patternProperties": _EXTENSIONS} if is_manifest(model) else {}),
    }


def _attribute_docstrings(model: Any) -> dict[str, str]:
    """By field. pydantic's `use_attribute_docstrings` would read the source at every start-up."""
    found: dict[str, str] = {}
    for base in reversed(inspect.getmro(model)[:-1]):
        definition: Any = ast.parse(dedent(inspect.getsource(base))).body[0]
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
                case _:
                    pass
    return found


def _or_null(schema: Schema) -> Schema:
    """A null is read as if the field were left out."""
    if "enum" in schema:
        return schema | {"enum": [*schema["enum"], None]}
    return schema | {"type": [*schema["type"], "null"]} if "type" in schema else schema
