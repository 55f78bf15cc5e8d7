"""What the models say about their fields, and how a scalar of each type is read."""

import re
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from pydantic import PlainValidator
from pydantic.alias_generators import to_camel

from covey.schemas.wording import quoted, suggest

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Field(NamedTuple):
    name: str
    shape: Any
    required: bool


@cache
def fields_of(model: Any) -> dict[str, Field]:
    """A model's fields, by the names that users write."""
    hints = get_type_hints(model, include_extras=True)
    return {
        to_camel(field.name): Field(
            field.name,
            _without_none(hints[field.name]),
            required=field.default is MISSING and field.default_factory is MISSING,
        )
        for field in fields(model)
    }


def is_model(shape: Any) -> bool:
    return is_dataclass(shape)


def stand_in(shape: Any) -> Any:
    """Takes the place of a value that could not be read, so that the rest can be checked."""
    if is_model(shape):
        required = (field for field in fields_of(shape).values() if field.required)
        return shape(**{field.name: stand_in(field.shape) for field in required})
    return (get_origin(shape) or shape)()


def read_scalar(shape: Any, text: str) -> Any:
    """The value that `text` means in a field of this type. Raises ValueError."""
    if get_origin(shape) is Annotated:
        validator: Any = next(x for x in get_args(shape) if isinstance(x, PlainValidator))
        return validator.func(text)
    if shape is str:
        return _text(text)
    if shape is int:
        if not (found := re.fullmatch(r"([+-]?[0-9]+)(?:\.0+)?", text.strip())):
            raise ValueError(f"{quoted(text)} is not a whole number")
        if len(found[1]) > 30:
            raise ValueError(f"{quoted(text)} is too large")
        return int(found[1])
    if shape is bool:
        if text.lower() not in _BOOLEANS:
            raise ValueError(f"must be true or false, not {quoted(text)}")
        return _BOOLEANS[text.lower()]
    choices = _choices(shape)
    if text not in choices:
        raise ValueError(f"unknown value {quoted(text)}; {suggest(text, choices)}")
    return choices[text]


def _text(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("contains half of a surrogate pair, which is not a character")
    return text


def _choices(shape: Any) -> dict[str, Any]:
    if get_origin(shape) is Literal:
        return {choice: choice for choice in get_args(shape)}
    members: list[Enum] = list(shape)
    return {member.value: member for member in members}


def _without_none(shape: Any) -> Any:
    if get_origin(shape) in (Union, UnionType):
        (shape,) = (option for option in get_args(shape) if option is not NoneType)
    return shape
