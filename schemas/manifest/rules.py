"""How a model of a manifest declares its rules.

The reader applies them to what users write. Loading a stored object or constructing a model
does not, so a stored spec still loads, and can still be copied, after a rule tightens. Only what
can never have been stored belongs in a field's type, as with `PortNumber`.
"""

from collections.abc import Callable, Iterator, Sized
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import Field

from covey.schemas import units
from covey.schemas.errors import shortened
from covey.schemas.manifest.values import check_not_zero, read_size, split_command
from covey.schemas.names import NAME_PATTERN, check_name, check_variable_name

Path = tuple[str | int, ...]
"""The field names, keys and indexes that lead to a value, as users spell them."""
Violations = Iterator[tuple[Path | str, str]]
"""What a `cross_check` finds wrong: a path from its own model, and a message."""


class Rule:
    """In `Annotated`: a function that returns a value in its normal form or raises ValueError.

    On a field, any keywords say the same in JSON Schema, for editors.
    """

    def __init__(self, check: Callable[[Any], Any], **json_schema: Any) -> None:
        self.check = check
        self.json_schema = json_schema


class FromText:
    """In `Annotated`: how to read the field from text.

    For a list or a model that is a second spelling, and the function returns the text of each
    entry, or of each field by its name.
    """

    def __init__(self, func: Callable[[str], Any]) -> None:
        self.func = func


class Unambiguous:
    """In `Annotated`: the field's name means nothing else, so a misplaced one is pointed here."""


class Scope(NamedTuple):
    """What the reader knows about the fields of one model. Paths start at that model."""

    path: Path
    is_given: Callable[[Path], bool]
    invalid: dict[Path, bool]
    """By full path: True for an invalid value, and False for one with an invalid value inside."""

    def at(self, *steps: str | int) -> "Scope":
        """The scope of something inside this one."""
        return Scope(self.path + steps, self.is_given, self.invalid)

    def given(self, path: Path | str) -> bool:
        """Whether the user wrote the value, as opposed to leaving it to its default."""
        return self.is_given(self.absolute(path))

    def parsed(self, path: Path | str) -> bool:
        """Whether a value has the right form, though something inside it may be invalid."""
        full = self.absolute(path)
        return not any(self.invalid.get(full[:length]) for length in range(len(full) + 1))

    def valid(self, *paths: Path | str) -> bool:
        """Whether the values, and all inside them, are what the user meant."""
        return not self.invalid or all(
            self.parsed(path) and self.absolute(path) not in self.invalid for path in paths
        )

    def absolute(self, path: Path | str) -> Path:
        return (*self.path, path) if isinstance(path, str) else self.path + path

    def full_path(self, *steps: str | int) -> str:
        """The path from the top of the manifest, as a message spells it."""
        full = (f"[{s}]" if isinstance(s, int) else f".{shortened(s)}" for s in self.path + steps)
        return "".join(full).removeprefix(".")


_Method = TypeVar("_Method", bound=Callable[[Any, Scope], Violations])
_CROSS_CHECKS: set[object] = set()


def cross_check(method: _Method) -> _Method:
    """Marks a model's method as a rule that compares fields. It runs wherever the model is used.

    It runs even if a field is invalid, which then holds its default or a placeholder. So that one
    mistake gives one message, ask the scope before you blame such a value.
    """
    _CROSS_CHECKS.add(method)
    return method


@cache
def cross_checks_of(model: type) -> list[Any]:
    members = (member for base in reversed(model.__mro__) for member in vars(base).values())
    return [member for member in members if callable(member) and member in _CROSS_CHECKS]


def _alone(text: str) -> list[str]:
    return [text]


ONE_OR_MANY = FromText(_alone)
"""For a list: a single value is a list of one."""


def between(least: int, most: int, advice: str = "") -> Rule:
    def check(number: float) -> float:
        if not least <= number <= most:
            raise ValueError(f"must be from {least} to {most}, not {number}{advice}")
        return number

    return Rule(check, minimum=least, maximum=most)


def at_most(most: int, what: str) -> Rule:
    """For a mapping or a list."""

    def check(entries: Sized) -> Sized:
        if len(entries) > most:
            raise ValueError(f"has more than the limit of {most} {what}")
        return entries

    return Rule(check)


PortNumber = Annotated[int, Field(ge=1, le=65535)]
Count = Annotated[int, Field(ge=0)]
Name = Annotated[str, Rule(check_name, pattern=f"^{NAME_PATTERN}$")]
VariableName = Annotated[str, Rule(check_variable_name)]
Command = Annotated[tuple[str, ...], FromText(split_command)]
Size = Annotated[units.Size, FromText(read_size)]
PositiveDuration = Annotated[units.Duration, Rule(check_not_zero)]
