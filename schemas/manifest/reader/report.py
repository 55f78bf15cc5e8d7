"""Collects a manifest's problems, and knows which of its values can still be trusted."""

from dataclasses import replace

from covey.schemas.errors import printable
from covey.schemas.manifest.limits import MAX_PROBLEMS
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.tree import Node
from covey.schemas.manifest.rules import Path, Scope


class Report:
    """The problems of one manifest. They go into `problems`, which a whole apply shares."""

    def __init__(
        self,
        problems: list[Problem],
        file: str | None = None,
        document: int | None = None,
        root: Node | None = None,
    ) -> None:
        self._problems = problems
        self._file = file and printable(file)
        self._document = document
        self._root = root
        self.scope = Scope((), self._given, {})
        self._silenced: set[Path] = set()

    def add(self, path: Path, message: str, line: int | None = None) -> None:
        if any(path[:length] in self._silenced for length in range(len(path) + 1)):
            return
        if len(self._problems) == MAX_PROBLEMS:
            enough = Problem(message=f"stopped after {MAX_PROBLEMS:,} problems")
            raise InvalidManifest([*self._problems, enough])
        self._problems.append(
            Problem(
                path=self.scope.full_path(*path),
                message=printable(message),
                file=self._file,
                line=line or self._line(path),
                document=self._document,
            )
        )

    def reject(self, path: Path, message: str) -> None:
        """Add a problem that leaves the value unknown."""
        self.add(path, message)
        self.invalidate(path)

    def silence(self, path: Path) -> None:
        """The value is unknown and has its message, so whatever stands for it gets no other."""
        self._silenced.add(path)
        self.invalidate(path)

    def invalidate(self, path: Path) -> None:
        for length in range(len(path)):
            self.scope.invalid.setdefault(path[:length], False)
        self.scope.invalid[path] = True

    def place(self, path: Path) -> str:
        if self._file is None:
            return f"document {self._document}"
        return f"{self._file}:{self._line(path)}"

    def locate(self, problem: Problem) -> Problem:
        """With its file and line, for a problem that was found later and has only a path."""
        return replace(problem, file=self._file, line=self._line(self._steps(problem.path)))

    def _steps(self, spelt: str) -> Path:
        """As far along the path as the user wrote. A key can have dots, so no split would do."""
        path: Path = ()
        while self._root:
            value = self._nodes_to(path)[-1].value
            if not isinstance(value, list | dict):
                break
            keys = range(len(value)) if isinstance(value, list) else value
            starts = {self.scope.full_path(*path, key): key for key in keys}
            fitting = [s for s in starts if f"{spelt}.".startswith((f"{s}.", f"{s}["))]
            if not fitting:
                break
            path = (*path, starts[max(fitting, key=len)])
        return path

    def _given(self, path: Path) -> bool:
        nodes = self._nodes_to(path)
        return len(nodes) > len(path) and not nodes[-1].null

    def _line(self, path: Path) -> int | None:
        """That of the value or, if it was left out, of the nearest one around it."""
        return self._nodes_to(path)[-1].line if self._root else None

    def _nodes_to(self, path: Path) -> list[Node]:
        """From the root, as far along the path as the user wrote."""
        nodes = [self._root] if self._root else []
        for step in path if nodes else ():
            if not (child := nodes[-1].child(step)):
                break
            nodes.append(child)
        return nodes
