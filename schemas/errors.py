"""The root of Covey's exceptions, and how messages quote input and suggest what was meant."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from itertools import islice, takewhile

_LONGEST_ECHO = 80
_MOST_LISTED = 32
# These look like typos for words of Covey's, but other tools give them meanings of their own.
_OTHER_WORDS = frozenset({"config", "https", "networks", "play", "stats"})
_CONTROL_NAMES = {"\t": "tab", "\n": "line break", "\r": "carriage return"}


class CoveyError(Exception):
    """Something that Covey can explain: its text is fit to show to a user."""


class NotAllowed(CoveyError):
    """The request is well formed, but cannot be done to the service as it stands."""


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot act on a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shortened(text: str) -> str:
    return printable(text if len(text) <= _LONGEST_ECHO else text[:_LONGEST_ECHO] + "...")


def quoted(text: str) -> str:
    return f'"{shortened(text)}"'


def odd_character(text: str, *, ascii_only: bool = True) -> str | None:
    """Names the first character that is invisible or, with `ascii_only`, not ASCII."""
    for char in text:
        if not char.isprintable() or (ascii_only and not char.isascii()):
            name = _CONTROL_NAMES.get(char) or unicodedata.name(char, "unprintable character")
            return f"U+{ord(char):04X} ({name.lower()})"
    return None


def explained(text: str, advice: str, *, ascii_only: bool = True) -> str:
    """The advice, after naming an odd character in the text, which may look right as printed."""
    odd = odd_character(text, ascii_only=ascii_only)
    return f"it has the character {odd}; {advice}" if odd else advice


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The one choice that `word` is a misspelling of. A word that is merely like it is not."""
    choices = set(choices)
    found = [choice for choice in choices if _fold(choice) == _fold(word)] or [
        choice for choice in choices if _is_typo(word, choice) and not _are_siblings(word, choice)
    ]
    return found[0] if len(found) == 1 else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence's ending: the choice that was misspelt or, if none was, all of them."""
    choices = list(choices)
    only = choices[0] if len(choices) == 1 and _is_typo(word, choices[0]) else None
    meant = only or closest(word, choices)
    return explained(word, f"did you mean {quoted(meant)}?" if meant else f"use {one_of(choices)}")


def one_of(choices: Iterable[str]) -> str:
    names = [shortened(choice) for choice in choices]
    if len(names) > _MOST_LISTED:
        names[_MOST_LISTED - 1 :] = [f"one of {len(names) - _MOST_LISTED + 1} more"]
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last


def some_of(names: Collection[str], most: int = 10) -> str:
    more = len(names) - most
    return ", ".join(islice(names, most)) + (f" and {more:,} more" if more > 0 else "")


def _is_typo(word: str, choice: str) -> bool:
    """Whether one letter is missing, extra, wrong, or swapped with the next.

    Another first letter makes another word, as in `ulimits` and `limits`, or `get` and `set`.
    """
    typed, meant = _fold(word), _fold(choice)
    if word.lower() in _OTHER_WORDS:
        return False
    same = sum(takewhile(bool, map(str.__eq__, typed, meant)))
    a, b = typed[same:], meant[same:]
    if a[:2] == b[1::-1] and a[2:] == b[2:]:
        return True
    if max(len(word), len(choice)) < 4:
        return False
    return a == b[1:] or (same > 0 and a[1:] in (b, b[1:]))


def _are_siblings(word: str, choice: str) -> bool:
    """Names such as `node-1` and `node-2`, or `db-a` and `db-b`, are of different things."""
    marks = [re.findall(r"\d+|\b[a-z]{1,2}\b", each.lower()) for each in (word, choice)]
    return marks[0] != marks[1]


def _fold(word: str) -> str:
    """Without what does not tell words apart: case, separators and doubled letters."""
    return re.sub(r"([a-z])\1+", r"\1", re.sub(r"[\s_-]", "", word.lower()))
