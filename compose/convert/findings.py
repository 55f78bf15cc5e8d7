"""Collects a conversion's problems and notices, each at its line of the Compose files."""

from collections.abc import Iterable
from dataclasses import replace

from covey.compose.convert.setting import Setting, spelt
from covey.compose.project import Project
from covey.schemas.errors import printable, some_of
from covey.schemas.manifest.limits import MAX_PROBLEMS
from covey.schemas.manifest.problems import Problem
from covey.schemas.manifest.rules import Path

_MOST_NAMED = 5


class Findings:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._refused: dict[tuple[Path, str], None] = {}
        self._noted: dict[str, dict[Path, None]] = {}

    def refuse(self, at: Setting, message: str) -> None:
        """The message says what cannot be done, and the way out."""
        self._refused[at.path, message] = None

    def note(self, at: Setting, message: str) -> None:
        """All keys that get the same message share one notice."""
        self._noted.setdefault(message, {})[at.path] = None

    def ignore(self, at: Setting, reason: str) -> None:
        self.note(at, f"ignored: {reason}")

    def problems(self) -> list[Problem]:
        own = (problem_at(self._project, path, message) for path, message in self._refused)
        # Notices are not shown beside problems, and an unset variable is often the cause.
        causes = {(each.file, each.line, each.path): each for each in self._project.warnings}
        problems = _in_order(
            replace(each, message=f"{each.message} ({cause.message})")
            if (cause := causes.get((each.file, each.line, each.path)))
            else each
            for each in (*self._project.problems, *own)
        )
        if len(problems) > MAX_PROBLEMS:
            problems[MAX_PROBLEMS:] = [Problem(message=f"stopped after {MAX_PROBLEMS:,} problems")]
        return problems

    def notices(self) -> list[Problem]:
        own = (self._notice(list(paths), message) for message, paths in self._noted.items())
        return _in_order((*self._project.warnings, *own))

    def _notice(self, paths: list[Path], message: str) -> Problem:
        first = min(paths, key=lambda path: self._project.locate(path).line or 0)
        others = {_owner(path) for path in paths} - {_owner(first)}
        also = f" (also for {some_of(sorted(others), _MOST_NAMED)})" if others else ""
        return problem_at(self._project, first, message + also)


def problem_at(project: Project, path: Path, message: str) -> Problem:
    file, line = project.locate(path)
    return Problem(path=spelt(path), message=printable(message), file=file, line=line)


def _owner(path: Path) -> str:
    """The service, network, volume, secret or config that a key belongs to."""
    return str(path[:2][-1])


def _in_order(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda each: (each.file or "", each.line or 0))
