"""Collects problems, and knows which values can still be trusted."""

from collections.abc import Iterator

from covey.schemas.manifest.limits import MAX_PROBLEMS
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.tree import Path
from covey.schemas.wording import printable, shortened

Findings = Iterator[tuple[Path, str]]
"""What a rule finds wrong, and where."""


def format_path(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{shortened(step)}" for step in path)
    return "".join(steps).removeprefix(".")


class Report:
    """The problems of one manifest. They go into `problems`, which a whole apply shares."""

    def __init__(self, problems: list[Problem], file: str | None, document: int | None) -> None:
        self._problems = problems
        self._file = file and printable(file)
        self._document = document
        self._lines: dict[Path, int | None] = {}
        self._spoiled: set[Path] = set()
        self._spoiled_within: set[Path] = set()

    def saw(self, path: Path, line: int | None) -> None:
        self._lines[path] = line

    def given(self, path: Path) -> bool:
        """Whether the user wrote this value, as opposed to leaving it to its default."""
        return path in self._lines

    def place(self, path: Path) -> str:
        if self._file is None:
            return f"document {self._document}"
        return f"{self._file}:{self._line(path)}"

    def add(self, path: Path, message: str, line: int | None = None) -> None:
        if len(self._problems) == MAX_PROBLEMS:
            enough = Problem(message=f"stopped after {MAX_PROBLEMS:,} problems")
            raise InvalidManifest([*self._problems, enough])
        self._problems.append(
            Problem(
                path=format_path(path),
                message=printable(message),
                file=self._file,
                line=line or self._line(path),
                document=self._document,
            )
        )

    def reject(self, path: Path, message: str) -> None:
        """Add a problem that leaves the value unknown."""
        self.add(path, message)
        self.spoil(path)

    def spoil(self, path: Path) -> None:
        self._spoiled.add(path)
        self._spoiled_within.update(_with_parents(path))

    def readable(self, path: Path) -> bool:
        """Whether the value itself was understood, though a part of it may not have been."""
        return self._spoiled.isdisjoint(_with_parents(path))

    def sound(self, *paths: Path) -> bool:
        """Whether these values are what the user meant. Rules that compare values ask first."""
        return all(self.readable(path) and path not in self._spoiled_within for path in paths)

    def _line(self, path: Path) -> int | None:
        return next(filter(None, map(self._lines.get, _with_parents(path))), None)


def _with_parents(path: Path) -> list[Path]:
    return [path[:length] for length in range(len(path), -1, -1)]
