"""What every stored object and message is made of, and how it turns into JSON and back."""

from collections.abc import Callable
from dataclasses import field
from functools import cache, partial
from typing import Any, TypeVar, dataclass_transform

from pydantic import ConfigDict, Field, TypeAdapter
from pydantic.alias_generators import to_camel
from pydantic.dataclasses import dataclass

T = TypeVar("T")

API_VERSION = "covey/v1"

_CONFIG = ConfigDict(
    alias_generator=cache(to_camel),
    validate_by_name=True,
    serialize_by_alias=True,
    extra="forbid",
    defer_build=True,  # A process pays only for the models that it uses.
)


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field, Field))
def model(cls: type[T]) -> type[T]:
    """A frozen, slotted, validated record with camelCase JSON. Never mutate a dict inside one."""
    # Python makes up a docstring for a dataclass that has none, which slows every start-up.
    docstring, cls.__doc__ = cls.__doc__, cls.__name__
    made: Any = dataclass(cls, config=_CONFIG, frozen=True, slots=True, kw_only=True)
    made.__doc__ = docstring
    return made


@cache
def adapter(shape: Any) -> TypeAdapter[Any]:
    """The pydantic adapter of a model, or of any type built from models."""
    made: TypeAdapter[Any] = TypeAdapter(shape)
    made.rebuild()
    return made


def to_json(value: object) -> bytes:
    """Compact JSON without nulls. It never holds a raw tab or newline."""
    return adapter(type(value)).serializer.to_json(value, exclude_none=True)


def to_data(value: object) -> Any:
    """Plain JSON data with every field present, as users see it."""
    return adapter(type(value)).dump_python(value, mode="json")


@cache
def json_reader(shape: Any) -> Callable[[bytes | str], Any]:
    """Reads what Covey wrote. Fields that a later build added are passed over."""
    return partial(adapter(shape).validator.validate_json, extra="ignore")


def from_json(shape: type[T], text: bytes | str) -> T:
    return json_reader(shape)(text)
