"""The argument parser's complaints, without the guesses that would lead somewhere else."""

import re
from collections.abc import Sequence

from covey.schemas.wording import closest, odd_character

_GUESS = re.compile(r' Did you mean "?([\w-]+)"?(?: instead of \S+)?\?')


def checked_complaint(complaint: str, arguments: Sequence[str]) -> str:
    """The parser offers whatever looks alike, such as `drain` for `undrain`."""
    words = {argument.partition("=")[0] for argument in arguments}

    def if_misspelt(guess: re.Match[str]) -> str:
        return guess[0] if any(closest(word, [guess[1]]) for word in words - {guess[1]}) else ""

    complaint = _GUESS.sub(if_misspelt, complaint)
    odd = odd_character(complaint.replace("\n", ""))
    return f"{complaint} It has the character {odd}." if odd else complaint
