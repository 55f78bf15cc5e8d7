"""Making up for what the Engine's log drivers do not say."""

import json
import re
from typing import Any

Entry = bytes
"""`o` or `e`, its time, a space, and the output. A log has too many to parse them all."""

HEAD = len("o2000-01-01T00:00:00.000000000Z ")
KEEPS_NEWLINES_FROM = "1.42"

_PIECE_BYTES = 16 * 1024
_MARGIN = 0.98
_LOCAL_OVERHEAD = 30
_JSON_OVERHEAD = len('{"log":"","stream":"stdout","time":"2000-01-01T00:00:00.000000000Z"}\n')
_SHORT_ESCAPE = re.compile(rb'["\\\n\r\t]')
_LONG_ESCAPE = re.compile(rb"[<>&\x00-\x08\x0b\x0c\x0e-\x1f]")


def is_short_piece(entry: Entry) -> bool:
    """It lacks a newline, though the Engine had no need to cut it."""
    return not entry.endswith(b"\n") and len(entry) < HEAD + _PIECE_BYTES


def restore_newlines(entries: list[Entry], *, running: bool) -> None:
    """Before Engine 23, `local` drops the newline of a line that it has cut into pieces."""
    last = {entry[0]: number for number, entry in enumerate(entries)}
    previous: dict[int, bytes] = {}
    for number, entry in enumerate(entries):
        if is_short_piece(entry):
            was_cut = previous.get(entry[0], b"").startswith(entry[:HEAD])
            if running or was_cut or number < last[entry[0]]:
                entries[number] += b"\n"
        previous[entry[0]] = entry


def may_have_rotated(entries: list[Entry], container: dict[str, Any]) -> bool:
    """Whether a whole log fills all but one of its files. Nothing tells if one was dropped."""
    config = container["HostConfig"]["LogConfig"]
    options = config["Config"]
    full = int(options["max-size"]) * (int(options["max-file"]) - 1) * _MARGIN
    output = b"".join(entry[HEAD:] for entry in entries)
    if config["Type"] == "local":
        return len(output) + _LOCAL_OVERHEAD * len(entries) >= full
    named = options.get("labels", "").split(",")
    labels = {name: text for name, text in container["Config"]["Labels"].items() if name in named}
    attributes = len(json.dumps({"attrs": labels}, separators=(",", ":"))) if labels else 0
    escapes = _SHORT_ESCAPE.subn(b"", output)[1] + 5 * _LONG_ESCAPE.subn(b"", output)[1]
    return len(output) + escapes + (_JSON_OVERHEAD + attributes) * len(entries) >= full
