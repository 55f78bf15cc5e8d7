"""What FastAPI cannot put in the OpenAPI document: routes read their bodies themselves."""

from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from covey.schemas.base import API_VERSION, adapter
from covey.schemas.objects.kinds import KINDS, MANIFESTS

_REFERENCE = "#/components/schemas/{model}"
_referenced: set[type] = set()


def request_body(*shapes: type, listed: bool = False, optional: bool = False) -> dict[str, Any]:
    """A route's `openapi_extra`. The body is one of `shapes`; if `listed`, its `items` are."""
    schema = reference(shapes[0]) if len(shapes) == 1 else {"anyOf": [*map(reference, shapes)]}
    if listed:
        items = {"type": "array", "items": schema}
        schema = {"type": "object", "required": ["items"], "properties": {"items": items}}
    content = {"application/json": {"schema": schema}}
    return {"requestBody": {"required": not optional, "content": content}}


def reference(shape: type) -> dict[str, Any]:
    _referenced.add(shape)
    return {"$ref": _REFERENCE.format(model=shape.__name__)}


class Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:  # It is built once, and kept.
            _complete(super().openapi()["components"]["schemas"])
        return super().openapi()


def _complete(schemas: dict[str, Any]) -> None:
    """Add the shapes that were referred to here, and each document's `apiVersion` and `kind`."""
    _, definitions = TypeAdapter.json_schemas(
        [(shape, "validation", adapter(shape)) for shape in _referenced], ref_template=_REFERENCE
    )
    schemas |= definitions["$defs"]
    stored = schemas.keys() & {*KINDS, "Endpoints"}
    for name in stored:
        constants = {"apiVersion": {"const": API_VERSION}, "kind": {"const": name}}
        schemas[name]["properties"] = constants | schemas[name]["properties"]
    for name in schemas.keys() & {*stored, *(shape.__name__ for shape in MANIFESTS.values())}:
        required = ["apiVersion", "kind", *schemas[name]["required"]]
        schemas[name]["required"] = list(dict.fromkeys(required))
