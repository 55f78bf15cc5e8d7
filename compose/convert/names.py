"""From the names that Compose allows to those that Covey does."""

import hashlib
import re
from pathlib import PurePosixPath

from covey.compose.convert.findings import Findings
from covey.compose.convert.setting import Setting, spelt
from covey.schemas.errors import quoted

_LONGEST = 63
_DIGEST_LENGTH = 8


def normalised(name: str) -> str:
    """A valid name: `DB_data` gives `db-data`. One that is valid already is unchanged.

    A name that is too long or not ASCII ends in a digest of itself, so that it stays distinct.
    """
    plain = re.sub("[^a-z0-9-]+", "-", name.lower()).strip("-")
    if plain and len(plain) <= _LONGEST and name.isascii():
        return plain
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:_DIGEST_LENGTH]
    return f"{plain[: _LONGEST - _DIGEST_LENGTH - 1].rstrip('-')}-{digest}".lstrip("-")


def path_words(path: str) -> str:
    """A path as part of a name. `../data`, `.data` and `data` all differ."""
    parts = PurePosixPath(path.lstrip("/")).parts or ("project",)
    return "-".join("up" if part == ".." else re.sub(r"^\.", "dot-", part) for part in parts)


class Names:
    """Gives out the names of one kind of object, and refuses to give two things the same."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._holders: dict[str, tuple[object, Setting]] = {}

    def claim(self, wanted: str, thing: object, at: Setting) -> str:
        name = normalised(wanted)
        holder, first = self._holders.setdefault(name, (thing, at))
        if holder != thing:
            self._findings.refuse(
                at,
                f"this and {spelt(first.path)} would both be called {quoted(name)} in Covey; "
                "rename one of them",
            )
        return name


def mentions(text: str, name: str) -> bool:
    """Whether the text has the name, and not merely a longer one that contains it."""
    pattern = rf"(?i)(?<![\w-]){re.escape(name)}(?![\w-])"
    return name.lower() in text.lower() and re.search(pattern, text) is not None
