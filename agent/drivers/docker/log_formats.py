"""The entries of a container's log, and what the Engine's log drivers leave unsaid about them."""

import json
import re
from collections.abc import Iterator

from covey.agent.drivers.docker.engine.api import Json
from covey.schemas.manifest.container_values import read_log_size
from covey.schemas.manifest.models.container import LOCAL_LOG_DRIVERS

Entry = bytes
"""`o` or `e`, the time, a space, and the output. Entries stay unparsed, since they are many."""

HEAD = len("o2000-01-01T00:00:00.000000000Z ")
STAMP = re.compile(rb"[0-9]{4}-[0-9-]{5}T[0-9:]{8}\.[0-9]{9}Z ")

_PIECE_BYTES = 16 * 1024
_MARGIN = 0.98
_LOCAL_OVERHEAD = 30
_JSON_OVERHEAD = len('{"log":"","stream":"stdout","time":"2000-01-01T00:00:00.000000000Z"}\n')
_SHORT_ESCAPE = re.compile(rb'["\\\n\r\t]')
_LONG_ESCAPE = re.compile(rb"[<>&\x00-\x08\x0b\x0c\x0e-\x1f]")
_CACHE = {"max-size": "20m", "max-file": "5"}
"""The size of the copy that the Engine keeps for a driver that sends the log elsewhere."""
_BARE_RETURN = re.compile(rb"\r(?=" + STAMP.pattern + rb"|\Z)")


def terminal_entries(log: bytes) -> list[Entry]:
    """Split a terminal's log, which has no frames, and undo the terminal's CR before each LF."""
    entries: list[Entry] = []
    *lines, unfinished = log.split(b"\n")
    for line in (*(each + b"\n" for each in lines), unfinished):
        if STAMP.match(line):  # The Engine's own errors have no timestamp.
            entries += (b"o" + piece.replace(b"\r\n", b"\n") for piece in _pieces(line))
    return entries


def _pieces(line: bytes) -> Iterator[bytes]:
    """A timestamp starts an entry only after a whole piece. Any other is the program's own."""
    start, was_cut = 0, False
    while start < len(line):
        full = start + HEAD - 1 + _PIECE_BYTES
        # Before Engine 23, `local` drops the LF of a line that it has cut, which leaves the CR.
        if was_cut and (bare := _BARE_RETURN.search(line, start)) and bare.end() < full:
            yield line[start : bare.end()] + b"\n"
            start, was_cut = bare.end(), False
        else:
            following = STAMP.search(line, full)
            end = following.start() if following else len(line)
            yield line[start:end]
            start, was_cut = end, True


def is_short_piece(entry: Entry) -> bool:
    """Whether the entry lacks a newline, though it was too short for the Engine to cut."""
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


def may_have_rotated(entries: list[Entry], container: Json) -> bool:
    """Whether a log fills all but one of its files. The Engine does not say if it dropped one."""
    config = container["HostConfig"]["LogConfig"]
    options = config["Config"] if config["Type"] in LOCAL_LOG_DRIVERS else _CACHE
    full = read_log_size(options["max-size"]) * (int(options["max-file"]) - 1) * _MARGIN
    ending = b"\r\n" if container["Config"].get("Tty") else b"\n"
    output = b"".join(entry[HEAD:] for entry in entries).replace(b"\n", ending)
    if config["Type"] != "json-file":
        return len(output) + _LOCAL_OVERHEAD * len(entries) >= full
    named = options.get("labels", "").split(",")
    labels = {name: text for name, text in container["Config"]["Labels"].items() if name in named}
    attributes = len(json.dumps({"attrs": labels}, separators=(",", ":"))) if labels else 0
    escapes = _SHORT_ESCAPE.subn(b"", output)[1] + 5 * _LONG_ESCAPE.subn(b"", output)[1]
    return len(output) + escapes + (_JSON_OVERHEAD + attributes) * len(entries) >= full
