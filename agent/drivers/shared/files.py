"""Files that both drivers and the supervisor keep, written to survive a kill at any moment."""

import os
from pathlib import Path

from covey.common.files import replace_file

_COMPACT_AT = 64 * 1024


def append(path: Path, data: bytes) -> int:
    """Add to a private file, and return its new size."""
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
        return file.tell()


def save_state(path: Path, state: bytes) -> None:
    """Add a one-line state. A torn write spoils only itself, and costs less than a rename."""
    # The first one is renamed into place, since an empty file would read as a lost record.
    if not path.exists() or append(path, b"\n" + state) > _COMPACT_AT + 2 * len(state):
        replace_file(path, state)


def saved_states(path: Path) -> list[bytes]:
    """The newest first. Take the first that parses."""
    return path.read_bytes().split(b"\n")[::-1]


def state_files(directory: Path) -> list[Path]:
    return [path for path in directory.iterdir() if not path.name.startswith(".")]
