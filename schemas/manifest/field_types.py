"""The fields of a manifest's models, with their annotations taken apart."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from enum import EnumType
from functools import cache, cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import PlainValidator
from pydantic.alias_generators import to_camel

from covey.schemas.manifest.models.metadata import ManifestMetadata
from covey.schemas.manifest.rules import FromText, Rule
from covey.schemas.objects.kinds import KINDS, MANIFESTS
from covey.schemas.objects.metadata import Metadata

EXTENSION_PREFIX = "x-"
"""Top-level keys that start with this are ignored, so that YAML anchors can live there."""


@dataclass(frozen=True)
class FieldType:
    """A type without its `| None`, and apart from what `Annotated` says about it."""

    type: Any
    """A model, `dict`, `tuple`, or the type of a single value."""
    annotations: tuple[Any, ...] = ()
    key: "FieldType | None" = None
    item: "FieldType | None" = None
    """The type of a mapping's values, or of a list's entries."""

    @cached_property
    def is_model(self) -> bool:
        return is_dataclass(self.type)

    @cached_property
    def holds_models(self) -> bool:
        return self.item.holds_models if self.item else self.is_model

    @cached_property
    def choices(self) -> list[str]:
        """The values of a literal or a `StrEnum`. Any other type has none."""
        if get_origin(self.type) is Literal:
            return list(get_args(self.type))
        members: Any = self.type if isinstance(self.type, EnumType) else ()
        return list(members)

    @cached_property
    def rules(self) -> list[Rule]:
        return [each for each in self.annotations if isinstance(each, Rule)]

    @cached_property
    def parse(self) -> Callable[[str], Any] | None:
        """How the field reads text, if it has a way of its own. The outermost annotation wins."""
        parsers: list[Any] = [
            a for a in self.annotations if isinstance(a, FromText | PlainValidator)
        ]
        return parsers[-1].func if parsers else None


class ModelField(NamedTuple):
    name: str
    """In Python."""
    of: FieldType
    required: bool


@cache
def fields_of(model: Any) -> dict[str, ModelField]:
    """A model's fields in order, by the names that users write."""
    # Python gives these two a default, but a file must say what it is.
    heading = ("api_version", "kind") if is_manifest(model) else ()
    return {
        info.alias: ModelField(
            name,
            _field_type(f"{model.__name__}.{name}", info.annotation, *info.metadata),
            info.is_required() or name in heading,
        )
        for name, info in model.__pydantic_fields__.items()
    }


def _field_type(field: str, annotation: Any, *outer: object) -> FieldType:
    origin, arguments = get_origin(annotation), get_args(annotation)
    options = [each for each in arguments if each is not NoneType]
    if origin is Annotated:
        return _field_type(field, *arguments, *outer)
    if origin in (Union, UnionType) and len(options) == 1:
        return _field_type(field, options[0], *outer)
    if origin is dict:
        return FieldType(dict, outer, *(_field_type(field, each) for each in arguments))
    if origin is tuple and arguments[1:] == (...,):
        return FieldType(tuple, outer, None, _field_type(field, arguments[0]))
    if origin not in (None, Literal):
        raise TypeError(
            f"{field} cannot be {annotation}; a manifest holds single values, models, "
            "`tuple[X, ...]` and `dict[K, V]`, each of which may be `| None`"
        )
    return FieldType(annotation, outer)


def is_manifest(model: Any) -> bool:
    return model in MANIFESTS.values()


@cache
def server_fields(model: Any) -> list[str]:
    """What the stored object has beyond the model. It is ignored, as in the output of `get`."""
    stored = {each: KINDS[kind] for kind, each in MANIFESTS.items()}.get(model)
    stored = Metadata if model is ManifestMetadata else stored
    names = (to_camel(each.name) for each in fields(stored)) if stored else ()
    return [name for name in names if name not in fields_of(model)]


def is_ignored(model: Any, name: str) -> bool:
    return name in server_fields(model) or (
        is_manifest(model) and name.startswith(EXTENSION_PREFIX)
    )
