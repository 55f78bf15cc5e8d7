"""The manifests as JSON Schema: what pydantic makes of the models, in the spellings of a file.

It accepts whatever the reader does. Rules that compare fields are the reader's alone.
"""

import ast
import inspect
from itertools import pairwise
from textwrap import dedent
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, NoDefault

from covey.schemas.base import adapter
from covey.schemas.manifest.field_types import (
    EXTENSION_PREFIX,
    fields_of,
    is_manifest,
    server_fields,
)
from covey.schemas.objects.kinds import MANIFESTS
from covey.schemas.units import parse_cores, parse_duration, parse_file_mode, parse_size

Schema = dict[str, Any]

_NUMBER = r"(\d+(\.\d+)?|\.\d+)"
# The reader takes every scalar as text, so quotes never matter and `PORT: 80` is fine.
# They are listed by pydantic's name for the type, and a unit by its parser.
_SCALARS: dict[Any, Schema] = {
    "str": {"type": ["string", "number", "boolean"]},
    "int": {"type": ["integer", "string"], "pattern": r"^\s*[+-]?\d+(\.0+)?\s*$"},
    "float": {"type": ["number", "string"]},
    "bool": {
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
    references, found = TypeAdapter.json_schemas(
        [(kind, "serialization", adapter(model)) for kind, model in MANIFESTS.items()],
        ref_template="#/definitions/{model}",
        schema_generator=_AsWritten,
    )
    (_, manifest), *others = references.items()
    for (kind, _), schema in others:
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
        "definitions": found["$defs"],
    }


class _AsWritten(GenerateJsonSchema):
    """Scalars may be text, and a null is read as if its field were left out."""

    def generate_inner(self, schema: Any) -> Schema:
        # An enum is spelt out in place, since a reference could not be widened to null.
        if choices := schema.get("members") or schema.get("expected"):
            return {"enum": [str(choice) for choice in choices]}
        unit = schema["function"]["function"] if schema["type"] == "function-plain" else None
        return super().generate_inner(schema) | _SCALARS.get(unit or schema["type"], {})

    def nullable_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def dict_schema(self, schema: Any) -> Schema:
        values = _or_null(self.generate_inner(schema["values_schema"]))
        return {"type": "object", "additionalProperties": values}

    def get_default_value(self, schema: Any) -> Any:
        return NoDefault if schema.get("default") in (None, ()) else schema["default"]

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def dataclass_schema(self, schema: Any) -> Schema:
        model, properties = schema["cls"], super().dataclass_schema(schema)["properties"]
        descriptions = _attribute_docstrings(model)
        for alias, field in fields_of(model).items():
            one = properties[alias] | descriptions.get(field.name, {})
            for rule in field.of.rules:
                one |= rule.json_schema
            if field.of.item and field.of.item.is_model and field.of.item.parse:
                entries = "additionalProperties" if field.of.key else "items"
                one[entries] = {"if": _SCALARS["str"], "else": one[entries]}
            if field.of.item and field.of.parse:
                one["type"] = ["array", *_SCALARS["str"]["type"]]
            if reference := one.pop("$ref", None):  # Draft 7 ignores whatever stands beside it.
                one |= {"allOf": [{"$ref": reference}], "type": "object"}
            properties[alias] = one if field.required else _or_null(one)
        return {
            # Null is an empty record, as in `ports: {http: }`, or an empty document.
            "type": ["object", "null"],
            "properties": properties | dict.fromkeys(server_fields(model), _IGNORED),
            "required": [alias for alias, field in fields_of(model).items() if field.required],
            "additionalProperties": False,
            **({"patternProperties": _EXTENSIONS} if is_manifest(model) else {}),
        }


def _attribute_docstrings(model: Any) -> dict[str, Schema]:
    """By field. pydantic's `use_attribute_docstrings` would read the source at every start-up."""
    found: dict[str, Schema] = {}
    for base in reversed(inspect.getmro(model)[:-1]):
        definition: Any = ast.parse(dedent(inspect.getsource(base))).body[0]
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = {"description": " ".join(text.split())}
                case _:
                    pass
    return found


def _or_null(schema: Schema) -> Schema:
    match schema:
        case {"enum": choices}:
            return schema | {"enum": [*choices, None]}
        case {"type": str(only)}:
            return schema | {"type": [only, "null"]}
        case {"type": several}:
            return schema | {"type": [*several, "null"]}
        case _:
            return schema
