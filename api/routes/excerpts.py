"""Cutting a stream down to the few lines that are shown with a failure."""

import re
from collections.abc import Iterable

LINES_SHOWN = 10
_LONGEST_LINE = 1000
_SHORTEST_PIECE = 4


def excerpt(text: str, secrets: Iterable[bytes]) -> str | None:
    """These lines are printed unasked, often into a CI log, so secrets in them are hidden."""
    pieces = sorted({piece for value in secrets for piece in _pieces(value)}, key=len, reverse=True)
    text = text.replace("\r\n", "\n").rstrip()
    if pieces:
        text = re.sub("|".join(map(re.escape, pieces)), "[secret]", text)
    return "\n".join(map(_cut, text.split("\n")[-LINES_SHOWN:])) or None


def _pieces(value: bytes) -> set[str]:
    """A task may print one line of a longer value."""
    text = value.decode(errors="replace").replace("\r\n", "\n").strip()
    lines = {line.strip() for line in text.splitlines()}
    return {text, *(line for line in lines if len(line) >= _SHORTEST_PIECE)} - {""}


def _cut(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."
