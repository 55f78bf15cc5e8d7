"""The fields of a manifest's models, with their annotations taken apart."""

import builtins
from dataclasses import fields, is_dataclass
from enum import EnumType
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from covey.schemas.manifest.models.metadata import ManifestMetadata
from covey.schemas.objects.kinds import KINDS, MANIFESTS
from covey.schemas.objects.metadata import Metadata

M = TypeVar("M")

EXTENSION_PREFIX = "x-"
"""Top-level keys that start with this are ignored, so that YAML anchors can live there."""


class FieldType(NamedTuple):
    """A type without its `| None`, and apart from what `Annotated` says about it."""

    type: Any
    """A model, `dict`, `tuple`, or the type of a single value."""
    annotations: tuple[object, ...] = ()
    key: "FieldType | None" = None
    item: "FieldType | None" = None
    """The type of a mapping's values, or of a list's entries."""

    @property
    def is_model(self) -> bool:
        return is_dataclass(self.type)

    @property
    def holds_models(self) -> bool:
        return self.item.holds_models if self.item else self.is_model

    @property
    def choices(self) -> list[str]:
        """The values of a literal or an enum. Any other type has none."""
        if get_origin(self.type) is Literal:
            return list(get_args(self.type))
        members: Any = self.type if isinstance(self.type, EnumType) else ()
        return [member.value for member in members]

    def marked(self, marker: "builtins.type[M]") -> list[M]:
        return [each for each in self.annotations if isinstance(each, marker)]


class ModelField(NamedTuple):
    name: str
    """In Python."""
    of: FieldType
    info: FieldInfo
    required: bool


def field_type(annotation: Any, *outer: object) -> FieldType:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return field_type(*arguments, *outer)
    if origin in (Union, UnionType):
        (only,) = (option for option in arguments if option is not NoneType)
        return field_type(only, *outer)
    if origin is dict:
        return FieldType(dict, outer, field_type(arguments[0]), field_type(arguments[1]))
    if origin is tuple:
        return FieldType(tuple, outer, None, field_type(arguments[0]))
    return FieldType(annotation, outer)


@cache
def fields_of(model: Any) -> dict[str, ModelField]:
    """A model's fields in order, by the names that users write."""
    # Python gives these two a default, but a file must say what it is.
    heading = ("api_version", "kind") if is_manifest(model) else ()
    infos: dict[str, FieldInfo] = model.__pydantic_fields__
    return {
        info.alias or name: ModelField(
            name,
            field_type(info.annotation, *info.metadata),
            info,
            required=info.is_required() or name in heading,
        )
        for name, info in infos.items()
    }


def is_manifest(model: Any) -> bool:
    return model in MANIFESTS.values()


def server_fields(model: Any) -> list[str]:
    """What the stored object has beyond the model. It is ignored, as in the output of `get`."""
    stored = {each: KINDS[kind] for kind, each in MANIFESTS.items()}.get(model)
    stored = Metadata if model is ManifestMetadata else stored
    names = (to_camel(each.name) for each in fields(stored)) if stored else ()
    return [name for name in names if name not in fields_of(model)]
