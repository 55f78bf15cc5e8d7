"""The one form that YAML, JSON and decoded data are all read into.

Scalars stay text until a field says what they are, so `no` and `1.10` lose nothing.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from covey.schemas.manifest.limits import (
    MAX_CHARACTERS,
    MAX_DEPTH,
    MAX_DOCUMENTS,
    MAX_PROBLEMS,
    MAX_VALUES,
)
from covey.schemas.manifest.rules import Path

COMPLEX_KEY = "{ ... }"
"""Stands for a key that is not text, which is what YAML makes of an unquoted `{{.Task.Slot}}`."""
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"
TOO_MANY = f"more than the limit of {MAX_DOCUMENTS:,} manifests in one apply"
_MERGE_KEY = "<<"


class Node(NamedTuple):
    value: "str | list[Node] | dict[str, Node] | None"
    line: int | None = None
    """In a mapping, the line of the key."""
    null: bool = False
    """Whether it says "left out". YAML's `null` keeps its text too, for use as a variable."""
    tag: str | None = None
    """One of the tags that the caller allows, such as Compose's `!reset`."""

    def child(self, step: str | int) -> "Node | None":
        if isinstance(self.value, list) and isinstance(step, int):
            return self.value[step] if step < len(self.value) else None
        return self.value.get(str(step)) if isinstance(self.value, dict) else None


class ParseProblem(NamedTuple):
    path: Path
    line: int | None
    message: str


class Document(NamedTuple):
    root: Node | None
    """None if it could not be parsed."""
    problems: list[ParseProblem]


class ParseError(Exception):
    """The rest of the file cannot, or must not, be read."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class Usage(NamedTuple):
    values: int = 0
    characters: int = 0

    def since(self, earlier: "Usage") -> "Usage":
        return Usage(self.values - earlier.values, self.characters - earlier.characters)


class Budget:
    """What one file, or one Compose project, has used of the limits."""

    def __init__(self) -> None:
        self.used = Usage()

    def spend(self, values: int, characters: int, line: int | None) -> None:
        self.used = Usage(self.used.values + values, self.used.characters + characters)
        if self.used.values > MAX_VALUES:
            excess = f"{MAX_VALUES:,} values"
        elif self.used.characters > MAX_CHARACTERS:
            excess = f"{MAX_CHARACTERS:,} characters"
        else:
            return
        raise ParseError(f"holds more than the limit of {excess}, with aliases expanded", line)


@dataclass
class _OpenContainer:
    items: list[Node] | dict[str, Node]
    line: int | None
    key: Node | None = None
    merged: dict[str, Node] = field(default_factory=dict[str, Node])


class Builder:
    """Assembles one document from its pieces in order. Keys and values alternate in a mapping."""

    def __init__(self, budget: Budget, *, merges: bool = False) -> None:
        self._budget = budget
        self._merges = merges
        self._open: list[_OpenContainer] = []
        self._problems: list[ParseProblem] = []
        self._root = Node(None, null=True)

    @property
    def document(self) -> Document:
        return Document(self._root, self._problems)

    def begin(self, items: list[Node] | dict[str, Node], line: int | None) -> None:
        if len(self._open) == MAX_DEPTH:
            raise ParseError(TOO_DEEP, line)
        self._budget.spend(1, 0, line)
        self._open.append(_OpenContainer(items, line))

    def end(self, tag: str | None = None) -> Node:
        done = self._open.pop()
        node = Node(done.merged | done.items if isinstance(done.items, dict) else done.items)
        return self._attach(node._replace(line=done.line, tag=tag))

    def scalar(self, node: Node) -> Node:
        top = self._open[-1] if self._open else None
        is_key = top is not None and isinstance(top.items, dict) and top.key is None
        self._budget.spend(0 if is_key else 1, len(node.value or ""), node.line)
        return self._attach(node)

    def repeat(self, node: Node, usage: Usage, line: int) -> None:
        self._budget.spend(*usage, line)
        self._attach(node._replace(line=line))

    def add_problem(self, line: int | None, message: str) -> None:
        """Record a mistake in the value that is being read, and go on."""
        if len(self._problems) <= MAX_PROBLEMS:
            steps = (
                len(level.items) if isinstance(level.items, list) else _key_text(level.key)
                for level in self._open
                if isinstance(level.items, list) or level.key
            )
            self._problems.append(ParseProblem(tuple(steps), line, message))

    def _attach(self, node: Node) -> Node:
        if not self._open:
            self._root = node
            return node
        top = self._open[-1]
        if isinstance(top.items, list):
            top.items.append(node)
        elif top.key is None:
            top.key = node
        else:
            name, line = _key_text(top.key), top.key.line
            if self._merges and name == _MERGE_KEY:
                self._merge(top, node, line)
            elif first := top.items.get(name):
                self.add_problem(line, f"is given twice; the first is on line {first.line}")
            else:
                top.items[name] = Node(node.value, line, node.null, node.tag)
            top.key = None
        return node

    def _merge(self, into: _OpenContainer, node: Node, line: int | None) -> None:
        for source in node.value if isinstance(node.value, list) else [node]:
            if not isinstance(source.value, dict):
                self.add_problem(line, "only mappings can be merged, as in <<: *defaults")
                return
            for name, value in source.value.items():
                into.merged.setdefault(name, value)


def _key_text(key: Node | None) -> str:
    return key.value if key and isinstance(key.value, str) else COMPLEX_KEY
