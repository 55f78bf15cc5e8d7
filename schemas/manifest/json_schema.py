"""The manifest as JSON Schema, made from the same models that the reader follows.

It accepts whatever the reader does. Rules that span fields, and ranges, are the reader's alone.
"""

from dataclasses import MISSING, fields
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from covey.schemas.base import adapter
from covey.schemas.manifest.descriptions import DESCRIPTIONS
from covey.schemas.manifest.field_types import fields_of, is_model
from covey.schemas.manifest.models import Manifest, ManifestMetadata, Program, TaskTemplate
from covey.schemas.manifest.reader.validation import EXTENSION_PREFIX
from covey.schemas.units import Cores, Duration, FileMode, Size

Schema = dict[str, Any]

_NUMBER = r"(\d+(\.\d+)?|\.\d+)"
# The reader takes every scalar as text, so quotes never matter and `PORT: 80` is fine.
_SCALARS: dict[Any, Schema] = {
    str: {"type": ["string", "number", "boolean"]},
    int: {"type": ["integer", "string"], "pattern": r"^\s*[+-]?\d+(\.0+)?\s*$"},
    bool: {
        "type": ["boolean", "string"],
        "pattern": "^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]"
        "|[Yy][Ee][Ss]|[Nn][Oo]|[Oo][Nn]|[Oo][Ff][Ff])$",
    },
    Duration: {
        "type": ["string", "integer"],
        "pattern": rf"^\s*(0|({_NUMBER} ?(ms|[dhms]) ?)+)\s*$",
        "minimum": 0,
        "maximum": 0,
        "errorMessage": "Write a duration with a unit, as in 10s or 1m30s.",
    },
    Size: {
        "type": ["string", "number"],
        "pattern": rf"^\s*{_NUMBER} ?([KMGTkmgt][Ii]?)?[Bb]?\s*$",
        "minimum": 0,
        "errorMessage": "Write a size as in 512Mi, 512MB or 2Gi.",
    },
    FileMode: {
        "type": ["string", "integer"],
        "pattern": r"^\s*(0[Oo])?\d+\s*$",
        "minimum": 0,
        "maximum": 777,
        "errorMessage": 'Write a mode in octal, as in "0400".',
    },
    Cores: {
        "type": ["number", "string"],
        "pattern": rf"^\s*{_NUMBER}([eE][+-]?\d+)?m?\s*$",
        "minimum": 0,
        "errorMessage": "Write cores, as in 0.5 or 500m.",
    },
}
_NAME = "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"
_IGNORED: Schema = {"description": "Written by Covey, and ignored here.", "doNotSuggest": True}
_SERVER_OWNED: dict[Any, tuple[str, ...]] = {
    Manifest: ("status", "rollout"),
    ManifestMetadata: ("uid", "revision", "generation", "owner", "createdAt", "changedBy"),
}
_EXTENSIONS: Schema = {
    f"^{EXTENSION_PREFIX}": {"description": "Ignored, so YAML anchors can live here."}
}


def manifest_schema() -> Schema:
    """Draft 7, for one YAML document: a manifest, a list of them, or `items`."""
    definitions: Schema = {}
    manifest = _shape(Manifest, definitions)
    listed = {"type": "array", "items": manifest, "description": "Several manifests."}
    wrapped = {
        "properties": {"items": listed} | dict.fromkeys(("continue", "apiVersion", "kind"), True),
        "patternProperties": _EXTENSIONS,
        "additionalProperties": False,
    }
    definitions["Manifest"]["required"] = ["apiVersion", "kind", "metadata", "spec"]
    definitions["Manifest"]["patternProperties"] = _EXTENSIONS
    for name in ("name", "namespace"):
        definitions["ManifestMetadata"]["properties"][name]["pattern"] = _NAME
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Covey manifest",
        # Conditions and not `anyOf`, so that an editor reports the field at fault.
        "if": {"type": "array"},
        "then": listed,
        "else": {
            "if": {"type": "object", "required": ["items"]},
            "then": wrapped,
            "else": manifest,
        },
        "definitions": definitions,
    }


def _shape(shape: Any, definitions: Schema) -> Schema:
    if shape in _SCALARS:
        return dict(_SCALARS[shape])
    if is_model(shape):
        if shape.__name__ not in definitions:
            definitions[shape.__name__] = _record(shape, definitions)
        return {"$ref": f"#/definitions/{shape.__name__}"}
    if get_origin(shape) is dict:
        values = _or_null(_shape(get_args(shape)[1], definitions))
        return {"type": ["object"], "additionalProperties": values}
    if get_origin(shape) is tuple:
        return {"type": ["array"], "items": _shape(get_args(shape)[0], definitions)}
    if get_origin(shape) is Literal:
        return {"enum": list(get_args(shape))}
    members: list[Enum] = list(shape)
    return {"enum": [member.value for member in members]}


def _record(model: Any, definitions: Schema) -> Schema:
    known = fields_of(model)
    defaults = {field.name: field.default for field in fields(model)}
    properties: Schema = {}
    for name, field in known.items():
        schema = _shape(field.shape, definitions)
        if name in ("command", "entrypoint"):
            schema["type"] = ["array", *_SCALARS[str]["type"]]
        if not field.required and model is not Manifest:
            schema = _or_null(schema)
        if "$ref" in schema:  # Draft 7 ignores whatever stands beside it.
            schema = {"allOf": [schema]} | ({"type": "object"} if field.required else {})
        if (default := defaults[field.name]) not in (MISSING, None, ()):
            schema["default"] = adapter(field.shape).dump_python(default, mode="json")
        inherited = model is TaskTemplate and name in fields_of(Program)
        owner = Program if inherited else model
        properties[name] = {"description": DESCRIPTIONS[owner.__name__][name], **schema}
    required = [name for name, field in known.items() if field.required]
    return {
        # Null is an empty record, as in `ports: {http: }`, or an empty document.
        "type": ["object", "null"],
        "properties": properties | dict.fromkeys(_SERVER_OWNED.get(model, ()), _IGNORED),
        **({"required": required} if required else {}),
        "additionalProperties": False,
    }


def _or_null(schema: Schema) -> Schema:
    """A null is read as if the field were left out."""
    if "enum" in schema:
        return schema | {"enum": [*schema["enum"], None]}
    return schema | {"type": [*schema["type"], "null"]} if "type" in schema else schema
