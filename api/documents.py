"""Answers as JSON. Objects are written straight to bytes, since a list may hold very many."""

import json
from collections.abc import Iterable

from fastapi import Response

from ..schemas.base import API_VERSION, adapter
from ..schemas.kinds import KINDS, Stored

_OPENINGS = {
    kind: f'{{"apiVersion":"{API_VERSION}","kind":"{name}",'.encode()
    for name, kind in KINDS.items()
}


def answer(value: object, status: int = 200) -> Response:
    """A stored object as `to_document` gives it, or any other model with all its fields."""
    return _response(_encode(value), status)


def list_answer(items: Iterable[Stored], **others: object) -> Response:
    """`items` beside other fields, which are plain JSON data."""
    fields = "".join(f'"{name}":{json.dumps(value)},' for name, value in others.items())
    return _response(b'{%b"items":[%b]}' % (fields.encode(), b",".join(map(_encode, items))))


def _encode(value: object) -> bytes:
    shape: type = type(value)
    text = adapter(shape).serializer.to_json(value)
    return _OPENINGS[shape] + text[1:] if shape in _OPENINGS else text


def _response(body: bytes, status: int = 200) -> Response:
    return Response(body, status, {"Cache-Control": "no-store"}, "application/json")
