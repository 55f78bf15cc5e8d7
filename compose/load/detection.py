"""Tells a Compose file from a native manifest by its top-level keys, without parsing it."""

import os
import re
from collections.abc import Iterator

from covey.compose.load.schema import PROJECT
from covey.schemas.errors import closest
from covey.schemas.manifest.field_types import EXTENSION_PREFIX
from covey.schemas.manifest.limits import MAX_FILE_BYTES
from covey.schemas.manifest.reader.decoding import decode
from covey.schemas.manifest.reader.tree import ParseError

_NATIVE_KEYS = frozenset({"apiVersion", "kind", "metadata", "spec", "items"})
_OPENING = re.compile(r"^(?:---)?+([^\S\n]*+)([^#%\s])", re.MULTILINE)
_KEY = r"""["']?([\w.-]++)["']?[ \t]*+:"""
_FLOW_TOKEN = re.compile(_KEY + r"""|[\w.-]++|"(?:[^"\\]++|\\.)*+"?|'[^']*+'?|[\[\]{}]""")


def is_compose(name: str, raw: bytes) -> bool:
    """The name counts only for a file that has nothing to tell by, such as an empty override."""
    try:
        text = decode(raw)
    except ParseError:
        text = raw[:MAX_FILE_BYTES].decode(errors="replace")
    keys: set[str] = set()
    for key in _top_level_keys(text):
        if key in _NATIVE_KEYS or key in ("services", "include"):
            return key not in _NATIVE_KEYS
        keys.add(key)
    keys = {key for key in keys if not key.startswith(EXTENSION_PREFIX)}
    if not keys:
        return not text.lstrip().startswith(("[", "-")) and "compose" in os.path.basename(name)
    return keys <= set(PROJECT.keys) or any(
        key == "version" or closest(key, ["services"]) for key in keys
    )


def _top_level_keys(text: str) -> Iterator[str]:
    if not (opening := _OPENING.search(text)):
        return
    if opening[2] == "[" or text.startswith("- ", opening.start(2)):
        yield "items"
    elif opening[2] == "{":
        depth = 0
        for token in _FLOW_TOKEN.finditer(text, opening.start(2)):
            depth += (token[0] in "{[") - (token[0] in "}]")
            if token[1] and depth == 1:
                yield token[1]
    else:
        line = re.compile(f"^(?:{opening[1]})?{_KEY}", re.MULTILINE)
        yield from (found[1] for found in line.finditer(text))
