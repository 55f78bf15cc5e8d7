"""Stored objects as JSON, written straight to bytes since a list may hold very many.

FastAPI sends a `Response` as it is, so there a route's `response_model` only documents it.
"""

import json
from collections.abc import Iterable
from functools import cache

from fastapi import Response

from covey.bus.cache.cache import Cache
from covey.bus.cache.view import Change
from covey.schemas import Task
from covey.schemas.api.served import served_task
from covey.schemas.base import API_VERSION, adapter
from covey.schemas.objects.kinds import PARTS, Stored


def json_response(value: object, status: int = 200) -> Response:
    """A stored object as `to_document` gives it, or any other model with all its fields."""
    return _response(encode(value), status)


def list_response(items: Iterable[bytes], **others: object) -> Response:
    """The encoded `items` beside other fields, which are plain JSON data."""
    fields = "".join(f'"{name}":{json.dumps(value)},' for name, value in others.items())
    return _response(b'{%b"items":[%b]}' % (fields.encode(), b",".join(items)))


class EncodedTasks:
    """Each listed task's JSON, kept until it changes. Encoding is most of a long list's cost."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._texts: dict[str, bytes] = {}
        cache.listeners.append(self._forget)

    def of(self, task: Stored) -> bytes:
        key = task.metadata.key
        if key not in self._texts:
            self._texts[key] = encode(self._cache.with_revision(task))
        return self._texts[key]

    def _forget(self, changes: list[Change] | None) -> None:
        if changes is None:
            self._texts.clear()
        elif self._texts:
            for change in changes:
                if isinstance(change.obj, Task):
                    self._texts.pop(change.obj.metadata.key, None)


def encode(value: object) -> bytes:
    shape: type = type(value)
    text = adapter(shape).serializer.to_json(
        served_task(value) if isinstance(value, Task) else value
    )
    return _opening(shape) + text[1:]


@cache
def _opening(shape: type) -> bytes:
    """A stored object's JSON begins with its `apiVersion` and `kind`."""
    heading = f'"apiVersion":"{API_VERSION}","kind":"{shape.__name__}",'
    return b"{" + (heading.encode() if shape in PARTS else b"")


def _response(body: bytes, status: int = 200) -> Response:
    return Response(body, status, {"Cache-Control": "no-store"}, "application/json")
