"""Fills in `{{.Vars.NAME}}`. It works on parsed values, so a variable cannot add a field."""

import re
from collections.abc import Mapping

from covey.schemas.errors import closest, quoted, shortened
from covey.schemas.manifest.reader.report import Report
from covey.schemas.manifest.reader.tree import Budget, Node
from covey.schemas.manifest.rules import Path

NAME = r"[A-Za-z_][A-Za-z0-9_.-]*"
_ESCAPE = '{{"{{"}}'
"""As in Go's templates, but only before a variable, or before the rest of such an escape."""
_BEFORE_VARS = r'(?=(?:"\{\{"\}\}){0,8}[ \t]*\.Vars\.)'
_USE = re.compile(
    rf"{re.escape(_ESCAPE)}{_BEFORE_VARS}|\{{\{{[ \t]*\.Vars\.(?:({NAME})[ \t]*\}}\}})?"
)
_ONLY_A_NAME = "a variable is written {{.Vars.NAME}}, with no filter"


def escaped(text: str) -> str:
    """What to write in a file, so that it is read as this very text."""
    return re.sub(r"\{\{" + _BEFORE_VARS, _ESCAPE, text)


def with_variables(
    root: Node, variables: Mapping[str, str], report: Report, budget: Budget
) -> Node:
    """What is filled in is not read again. Raises ParseError if it grows past the limits."""

    def visit(node: Node, path: Path) -> Node:
        match node.value:
            case str(text) if ".Vars." in text:
                return node._replace(value=fill(text, path, node.line))
            case list(items):
                return node._replace(value=[visit(n, (*path, i)) for i, n in enumerate(items)])
            case dict(entries):
                return node._replace(value={k: visit(n, (*path, k)) for k, n in entries.items()})
            case _:
                return node

    def fill(text: str, path: Path, line: int | None) -> str:
        mistakes: dict[str, None] = {}

        def value(found: re.Match[str]) -> str:
            if found[0] == _ESCAPE:
                return "{{"
            if found[1] not in variables:
                mistakes[_unset(found[1], variables) if found[1] else _ONLY_A_NAME] = None
                return ""
            budget.spend(0, len(variables[found[1]]), line)
            return variables[found[1]]

        filled = _USE.sub(value, text)
        for message in mistakes:
            report.add(path, message)
        if mistakes:
            report.silence(path)
        return filled

    return visit(root, ())


def _unset(name: str, variables: Mapping[str, str]) -> str:
    meant = closest(name, variables)
    advice = f"did you mean {quoted(meant)}?" if meant else f"add --var {shortened(name)}=VALUE"
    return f"the variable {shortened(name)} is not set; {advice}"
