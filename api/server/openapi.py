"""The OpenAPI document. Routes read and write their own JSON, so they name their shapes here."""

from typing import Any

from pydantic import TypeAdapter

from covey.schemas.api.core import ErrorAnswer
from covey.schemas.api.endpoints import Endpoints
from covey.schemas.base import API_VERSION, adapter
from covey.schemas.objects.kinds import RESOURCES
from covey.schemas.objects.token import Token

_REFERENCE = "#/components/schemas/{model}"
_named: set[type] = set()


def shapes(
    answer: type | None = None,
    *,
    items: type | None = None,
    stream: type | None = None,
    body: type | None = None,
    body_items: type | None = None,
    optional: bool = False,
    creates: bool = False,
    defers: bool = False,
) -> dict[str, Any]:
    """A route's `openapi_extra`. `items` and `body_items` describe `{"items": [...]}`."""
    described: dict[str, Any] = {}
    if answer:
        statuses = {"200": "Done"} | ({"201": "Created"} if creates else {})
        statuses |= {"202": "Planned; this region's turn has not come"} if defers else {}
        described["responses"] = {
            status: {"description": text, **_content(_reference(answer))}
            for status, text in statuses.items()
        }
    if items:
        page = _list_of(items)
        page["properties"]["continue"] = {"type": "string", "description": "If there is more."}
        if items in RESOURCES:
            position = {"type": "string", "description": "Where `/v1/events` goes on from."}
            page["properties"]["position"] = position
        described["responses"] = {"200": _content(page)}
    if stream:
        content = {"text/event-stream": {"schema": _reference(stream)}}
        described["responses"] = {"200": {"description": "Each `data:` line", "content": content}}
    if sent := (body and _reference(body)) or (body_items and _list_of(body_items)):
        described["requestBody"] = {"required": not optional, **_content(sent)}
    return described


def error_responses() -> dict[int | str, dict[str, Any]]:
    return {"default": {"description": "An error", **_content(_reference(ErrorAnswer))}}


def component_schemas() -> dict[str, Any]:
    """The schema of every shape that a route has named."""
    _, definitions = TypeAdapter.json_schemas(
        [(shape, "validation", adapter(shape)) for shape in _named], ref_template=_REFERENCE
    )
    schemas: dict[str, Any] = definitions["$defs"]
    heading = ["apiVersion", "kind"]
    for name in (kind.__name__ for kind in (*RESOURCES, Endpoints, Token)):
        constants = {"apiVersion": {"const": API_VERSION}, "kind": {"const": name}}
        schemas[name]["properties"] = constants | schemas[name]["properties"]
        schemas[name]["required"] = heading + schemas[name]["required"]
    schemas["Manifest"]["required"] = heading + schemas["Manifest"]["required"]
    return schemas


def _reference(shape: type) -> dict[str, Any]:
    _named.add(shape)
    return {"$ref": _REFERENCE.format(model=shape.__name__)}


def _list_of(shape: type) -> dict[str, Any]:
    items = {"type": "array", "items": _reference(shape)}
    return {"type": "object", "required": ["items"], "properties": {"items": items}}


def _content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
