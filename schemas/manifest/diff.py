"""What changing a manifest's field does to a running task, and the difference between two specs."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from enum import StrEnum
from typing import Any, NamedTuple, cast

from pydantic.alias_generators import to_camel

from covey.schemas.base import adapter, to_data


class Effect(StrEnum):
    NONE = "none"
    IN_PLACE = "in-place"
    REPLACE = "replace"


# Each field of the manifest declares one of these as its `metadata`.
NO_EFFECT = {"effect": Effect.NONE}
IN_PLACE = {"effect": Effect.IN_PLACE}
REPLACES = {"effect": Effect.REPLACE}
BY_FIELD = {"effect": None}
"""The inner model's own fields say. In a mapping, adding or removing an entry replaces."""


class FieldChange(NamedTuple):
    path: str
    old: Any
    new: Any
    """Both as JSON data, and None where the field is left out."""
    effect: Effect


def field_changes(old: Any, new: Any, prefix: str = "") -> Iterator[FieldChange]:
    """Each value that differs between two models of one type. An undeclared field replaces."""
    for field in fields(old):
        before, after = getattr(old, field.name), getattr(new, field.name)
        if before == after:
            continue
        name = to_camel(field.name)
        effect = field.metadata.get("effect", Effect.REPLACE)
        if effect is None and is_dataclass(before) and is_dataclass(after):
            yield from field_changes(before, after, f"{prefix}{name}.")
        elif effect is None and isinstance(before, dict):
            yield from _entries(prefix + name, cast(dict[str, Any], before), after)
        else:
            values = to_data(old)[name], to_data(new)[name]
            yield from _leaves(prefix + name, *values, effect or Effect.REPLACE)


def _entries(path: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[FieldChange]:
    for key in old | new:
        if key in old and key in new:
            yield from field_changes(old[key], new[key], f"{path}.{key}.")
        else:
            before, after = (_shown(side[key]) if key in side else None for side in (old, new))
            yield FieldChange(f"{path}.{key}", before, after, Effect.REPLACE)


def _shown(entry: Any) -> Any:
    """An entry with models inside it, such as a sidecar, has too many defaults to show them."""
    nested = any(is_dataclass(getattr(entry, field.name)) for field in fields(entry))
    return adapter(type(cast(object, entry))).dump_python(
        entry, mode="json", exclude_defaults=nested
    )


def _leaves(path: str, old: Any, new: Any, effect: Effect) -> Iterator[FieldChange]:
    if isinstance(old, dict) and isinstance(new, dict):
        before, after = cast(dict[str, Any], old), cast(dict[str, Any], new)
        for key in before | after:
            yield from _leaves(f"{path}.{key}", before.get(key), after.get(key), effect)
    elif old != new:
        yield FieldChange(path, old, new, effect)
