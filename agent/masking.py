"""Keeps a secret that a task printed out of its reports, which become events."""

import re
from dataclasses import replace

from ..schemas.contents import Contents, secret_key
from ..schemas.manifest import TaskTemplate
from .driver import Observation

HIDDEN = "[secret]"
WITHHELD = "[left out, since it may hold a secret; see covey logs]"

_SHORTEST_PIECE = 4


class Mask:
    """An agent that has restarted may not have the values, and then it passes no output on."""

    def __init__(self, template: TaskTemplate | None, contents: Contents | None) -> None:
        programs = template.programs.values() if template else ()
        keys = {secret_key(use.name) for program in programs for use in program.secrets}
        values = [contents[key] for key in keys if contents and key in contents]
        self._blind = len(values) < len(keys)
        self._pieces = {piece for value in values for piece in _pieces(value)}

    def output(self, text: str) -> str:
        if self._blind or not text:
            return text and WITHHELD
        spans = sorted(span for piece in self._pieces for span in _places(piece, text))
        kept: list[str] = []
        position = 0
        for start, end in spans:
            if start >= position:
                kept += text[position:start], HIDDEN
            position = max(position, end)
        return "".join(kept) + text[position:]

    def miss(self, text: str) -> str:
        """Of a check's command, as `HOW IT ENDED: WHAT IT PRINTED`."""
        how, colon, printed = text.partition(": ")
        return how + colon + self.output(printed)

    def observation(self, seen: Observation) -> Observation:
        if not (self._blind or self._pieces):
            return seen
        return replace(
            seen,
            stderr=self.output(seen.stderr),
            unhealthy=seen.unhealthy and self.output(seen.unhealthy),
            reason=seen.reason if self._blind else self.output(seen.reason),
        )


def _pieces(value: bytes) -> set[str]:
    """Output is kept by the line, so each line of a value counts too."""
    text = value.decode(errors="replace").strip()
    lines = {line.strip() for line in text.splitlines()}
    return {text, *(line for line in lines if len(line) >= _SHORTEST_PIECE)} - {""}


def _places(piece: str, text: str) -> list[tuple[int, int]]:
    """Output is also cut to length, so it may begin or end in the middle of a value."""
    if len(text) >= _SHORTEST_PIECE and text in piece:
        return [(0, len(text))]
    places = [each.span() for each in re.finditer(re.escape(piece), text)] if piece in text else []
    for size in range(_SHORTEST_PIECE, min(len(piece), len(text) + 1)):
        if text.startswith(piece[-size:]):
            places.append((0, size))
        if text.endswith(piece[:size]):
            places.append((len(text) - size, len(text)))
    return places
