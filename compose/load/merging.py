"""Lays one file's values over another's. `extends` and `include` merge in the same way."""

from collections.abc import Hashable

from covey.compose.load.shapes import FREE, Fields, ListOf, MapOf, Shape
from covey.compose.load.values import Value

_COMMAND_KEYS = frozenset({"command", "entrypoint"})
_COMMAND = ListOf(FREE, whole=True)
_KEYS_COPIED_PER_VALUE = 100


def merge(base: Value, over: Value, shape: Shape) -> Value:
    """Both are in the long form, and neither is changed. The result has the tags of `over`."""
    if over.tag:
        return over
    if over.data is None and base.is_mapping:
        return base
    if base.is_mapping and over.is_mapping:
        if isinstance(shape, Fields) and shape.same:
            earlier, later = base.get(shape.same), over.get(shape.same)
            if None not in (earlier, later) and earlier != later:
                return over
        fields = dict(base.fields)
        for key, each in over.fields.items():
            fields[key] = merge(fields[key], each, shape_of(shape, key)) if key in fields else each
        return base.holding(fields)
    if isinstance(base.data, list) and isinstance(over.data, list):
        listed = shape if isinstance(shape, ListOf) else ListOf(FREE)
        if not listed.whole:
            return base.holding(without_repeats(base.entries + over.entries, listed))
    return over


def cost_of(base: Value, over: Value) -> int:
    """About how many of the base's values a merge goes through again."""
    if base.entries and isinstance(over.data, list) and not over.tag:
        return sum(1 for _ in base.walk())
    fields = base.fields
    inner = sum(cost_of(fields[key], each) for key, each in over.fields.items() if key in fields)
    return len(fields) // _KEYS_COPIED_PER_VALUE + inner


def shape_of(shape: Shape, key: str) -> Shape:
    """That of what a mapping holds under the key."""
    if isinstance(shape, Fields):
        return shape.keys.get(key, FREE)
    if isinstance(shape, MapOf):
        return shape.item
    # Two commands in an extension make no more sense joined than two of a service.
    return _COMMAND if key in _COMMAND_KEYS else FREE


def without_repeats(entries: list[Value], shape: ListOf) -> list[Value]:
    """A later entry takes the place of an earlier one that has the same key."""
    entries = [each for each in entries if not each.dropped]
    if shape.whole:
        return entries
    return list({(shape.key or _identity)(each): each for each in entries}.values())


def _identity(value: Value) -> Hashable:
    if isinstance(value.data, dict):
        return frozenset((key, _identity(each)) for key, each in value.fields.items())
    return tuple(map(_identity, value.entries)) if isinstance(value.data, list) else value.data


def same(one: Value, other: Value) -> bool:
    return _identity(one) == _identity(other)
