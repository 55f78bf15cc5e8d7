"""A command that was written as one string."""

import re
import shlex

from covey.schemas.manifest.templates import without_padding

_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*+"?|\\.""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?\[\n]|(?:^|\s)[#~]|^[A-Za-z_]\w*=")
_SHELL_WORD = re.compile(
    r"(?:[!.:{]|cd|command|eval|exec|exit|export|read|set|source|trap|ulimit|umask|unset|wait)"
    r"(?:\s|\Z)"
)


def split_command(text: str) -> list[str]:
    """Its words, if quoting is all the shell syntax that it has. Otherwise a call to the shell."""
    line = without_padding(text.strip())
    if _SHELL_SYNTAX.search(_QUOTED.sub(_still_special, line)) or _SHELL_WORD.match(line):
        return ["/bin/sh", "-c", text]
    if "\xa0" in _QUOTED.sub("", line):
        raise ValueError("has a no-break space; use an ordinary one, or put it in quotes")
    try:
        return shlex.split(line)
    except ValueError:
        raise ValueError("has a quote that is never closed, or ends in a backslash") from None


def _still_special(quoted: re.Match[str]) -> str:
    """Only single quotes hide everything. shlex and the shell differ on these even if escaped."""
    return "$" if quoted[0][0] != "'" and re.search(r"[$`]|\\\n", quoted[0]) else "-"
