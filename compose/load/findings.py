"""Collects a project's problems and warnings, and holds all its files to one set of limits."""

from typing import NoReturn

from covey.compose.load.values import Value
from covey.compose.project import Origin
from covey.schemas.errors import printable
from covey.schemas.manifest.limits import MAX_PROBLEMS
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.tree import Budget, ParseError
from covey.schemas.manifest.rules import Path as KeyPath
from covey.schemas.manifest.rules import Scope


class Findings:
    def __init__(self) -> None:
        self.budget = Budget()
        self.incomplete = False
        """Whether a file could not be read. What seems undefined may be defined there."""
        self._problems: dict[object, Problem] = {}
        self._warnings: dict[object, Problem] = {}

    @property
    def problems(self) -> tuple[Problem, ...]:
        return _in_order(self._problems)

    @property
    def warnings(self) -> tuple[Problem, ...]:
        return _in_order(self._warnings)

    def problem(self, origin: Origin, path: KeyPath, message: str) -> None:
        if len(self._problems) == MAX_PROBLEMS:
            enough = Problem(message=f"stopped after {MAX_PROBLEMS:,} problems")
            raise InvalidManifest([*self.problems, enough])
        # Aliases and `extends` repeat a line, and its mistake is still one.
        self._problems.setdefault((origin, path[-1:], message), _problem(origin, path, message))

    def reject(self, value: Value, path: KeyPath, message: str) -> None:
        """Add a problem, and drop the value."""
        self.problem(value.origin, path, message)
        value.drop()

    def warn(self, origin: Origin, path: KeyPath, message: str, *, once: bool = False) -> None:
        """With `once`, only the first place gets this message."""
        if len(self._warnings) < MAX_PROBLEMS:
            key = message if once else (origin, path[-1:], message)
            self._warnings.setdefault(key, _problem(origin, path, message))

    def stop(self, origin: Origin, path: KeyPath, message: str) -> NoReturn:
        raise InvalidManifest([*self.problems, _problem(origin, path, message)])

    def spend(self, origin: Origin, path: KeyPath, values: int = 0, characters: int = 0) -> None:
        """Count what the project has grown by, and stop if that is too much."""
        try:
            self.budget.spend(values, characters, origin.line)
        except ParseError as error:
            self.stop(origin, path, f"the project {error} and all files and variables filled in")


def _problem(origin: Origin, path: KeyPath, message: str) -> Problem:
    return Problem(
        path=Scope((), bool, {}).full_path(*path),
        message=printable(message),
        file=printable(origin.file),
        line=origin.line,
    )


def _in_order(found: dict[object, Problem]) -> tuple[Problem, ...]:
    files = list(dict.fromkeys(each.file for each in found.values()))
    return tuple(sorted(found.values(), key=lambda each: (files.index(each.file), each.line or 0)))
