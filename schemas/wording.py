"""How an error message repeats what the user wrote, and suggests what was meant."""

from collections.abc import Iterable
from difflib import get_close_matches

_LONGEST_ECHO = 80


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot act on a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shortened(text: str) -> str:
    return printable(text if len(text) <= _LONGEST_ECHO else text[:_LONGEST_ECHO] + "...")


def quoted(text: str) -> str:
    return f'"{shortened(text)}"'


def closest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The choice that `word` is probably a misspelling of."""
    folded = {_fold(choice): choice for choice in choices}
    found = get_close_matches(_fold(word[:_LONGEST_ECHO]), folded, n=1, cutoff=cutoff)
    return folded[found[0]] if found else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence's ending: the closest choice or, if none is close, all of them."""
    choices = list(choices)
    if meant := closest(word, choices):
        return f"did you mean {quoted(meant)}?"
    *others, last = map(shortened, choices[:20])
    return f"use {', '.join(others)} or {last}" if others else f"use {last}"


def _fold(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")
