"""What is wrong with a manifest, and where."""

from collections.abc import Iterable

from covey.schemas.base import model
from covey.schemas.errors import CoveyError, printable


@model
class Problem:
    path: str = ""
    """Such as `spec.task.env.PORT` or `spec.task.command[1]`. Empty for the input as a whole."""
    message: str
    file: str | None = None
    line: int | None = None
    document: int | None = None
    """Which manifest of its file or request, from 0."""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return printable(": ".join(part for part in (place, self.path, self.message) if part))


class InvalidManifest(CoveyError):
    """Every problem that was found. Its text has one on each line."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))
