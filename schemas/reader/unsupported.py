"""What the manifest's format has and this build cannot do. Delete a row when its feature lands."""

from typing import NamedTuple


class Unsupported(NamedTuple):
    what: str
    choices: tuple[str, ...] = ()
    """The values that ask for the feature. Without any, all but zero, false and empty ones do."""
    instead_of: str | None = None
    """A required field that this one would make optional."""

    def covers(self, value: object) -> bool:
        return value in self.choices if self.choices else bool(value)

    @property
    def message(self) -> str:
        return f"{self.what} not supported yet"


UNSUPPORTED: dict[str, Unsupported] = {}
