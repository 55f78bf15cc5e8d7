"""Fills in `$NAME` and `${NAME:-default}`."""

import re
from collections.abc import Callable, Iterator, Mapping

from covey.compose.load.findings import Findings
from covey.compose.load.values import DROPPED, RESET, Value
from covey.compose.project import Origin
from covey.schemas.errors import shortened
from covey.schemas.manifest.limits import MAX_DEPTH
from covey.schemas.manifest.reader.tree import Node
from covey.schemas.manifest.rules import Path as KeyPath

_NAME = "[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(
    rf"\$(?:(?P<dollar>\$)|(?P<bare>{_NAME})|\{{(?:(?P<name>{_NAME})(?P<operator>:?[-+?]|\}}))?)"
)
_BRACE = re.compile(r"[{}\n]")
_MALFORMED = "has a ${ that is not ${NAME} or ${NAME:-default}; write $$ for a $ that is text"


class MissingVariable(ValueError):
    """`${NAME:?reason}` found no value. The reason is as written, since a value may be secret."""

    def __init__(self, name: str, reason: str, *, empty: bool) -> None:
        state = "empty" if empty else "not set"
        because = f" ({shortened(reason)})" if reason else ""
        super().__init__(
            f"the variable {shortened(name)} is {state}{because}; "
            "set it in the environment or in an env file"
        )


def substitute(
    text: str,
    variables: Mapping[str, str],
    on_unset: Callable[[str], None],
    on_growth: Callable[[int], None],
) -> str:
    """The text with its variables filled in, or ValueError.

    `on_growth` gets the length of each variable before it is added, and may raise.
    """

    def pieces(text: str, depth: int) -> Iterator[str]:
        if depth > MAX_DEPTH:
            raise ValueError(f"has variables nested deeper than the limit of {MAX_DEPTH} levels")
        position = 0
        while found := _REFERENCE.search(text, position):
            yield text[position : found.start()]
            position = found.end()
            if found["dollar"]:
                yield "$"
                continue
            if not (name := found["bare"] or found["name"]):
                raise ValueError(_MALFORMED)
            value, operator, argument = variables.get(name), found["operator"] or "}", ""
            if operator != "}":
                end = _closing_brace(text, position)
                argument, position = text[position:end], end + 1
            present = bool(value) if operator[0] == ":" else value is not None
            if operator[-1] == ("+" if present else "-"):
                yield from pieces(argument, depth + 1)
            elif value is not None and present:
                on_growth(len(value))
                yield value
            elif operator[-1] == "?":
                raise MissingVariable(name, argument, empty=value is not None)
            elif operator == "}":
                on_unset(name)
        yield text[position:]

    return "".join(pieces(text, 0)) if "$" in text else text


def _closing_brace(text: str, start: int) -> int:
    """The one that balances or, as Compose has it, the last on the line."""
    depth, last = 1, None
    for brace in _BRACE.finditer(text, start):
        if brace[0] == "\n":
            break
        if brace[0] == "{":
            depth += 1
            continue
        depth, last = depth - 1, brace.start()
        if not depth:
            break
    if last is None:
        raise ValueError(_MALFORMED)
    return last


def interpolate(
    node: Node, file: str, variables: Mapping[str, str], findings: Findings, path: KeyPath = ()
) -> Value:
    """A parsed document with the variables in its values filled in. Keys stay as they are."""
    origin = Origin(file, node.line)
    value = Value(None, origin, tag=node.tag)

    def on_unset(name: str) -> None:
        message = f"the variable {shortened(name)} is not set, so it counts as empty"
        findings.warn(origin, path, message, once=True)

    if node.tag == RESET:
        value.data = DROPPED
    elif isinstance(node.value, dict):
        value.data = {
            key: interpolate(each, file, variables, findings, (*path, key))
            for key, each in node.value.items()
        }
    elif isinstance(node.value, list):
        value.data = [
            interpolate(each, file, variables, findings, (*path, index))
            for index, each in enumerate(node.value)
        ]
    elif node.value is not None and not node.null:
        value.written = node.value
        try:
            value.data = substitute(
                node.value, variables, on_unset, lambda n: findings.spend(origin, path, 0, n)
            )
        except ValueError as error:
            findings.reject(value, path, str(error))
    return value
