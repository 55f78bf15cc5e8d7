"""A kind that exists for one test."""

from dataclasses import fields

from covey.schemas.objects import kinds
from covey.schemas.objects.kind_info import Resource


def add_kind(monkeypatch, info):
    """Call it before anything that reads the registry, such as a store or an API, is made."""
    kind = info.model
    parts = tuple(part.name for part in fields(kind))
    monkeypatch.setitem(kinds.KINDS, kind.__name__, kind)
    monkeypatch.setitem(kinds.OWNERSHIP, kind, info.ownership)
    monkeypatch.setitem(kinds.PARTS, kind, parts)
    monkeypatch.setitem(kinds._SETTERS, kind, [getattr(kind, part).__set__ for part in parts])
    if info.owner:
        monkeypatch.setitem(kinds.OWNERS, kind.__name__, kind)
    if isinstance(info, Resource):
        monkeypatch.setitem(kinds.RESOURCES, kind, info)
        if info.manifest:
            monkeypatch.setitem(kinds.MANIFESTS, kind.__name__, info.manifest)
