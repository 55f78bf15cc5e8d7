"""Files that must get through a power cut or a full disk. The runner uses this too."""

import os
import sys
from pathlib import Path

from covey.agent.drivers.process.runner.files import replace_file

_SPARE_BYTES = 2048


def sync_directory(directory: Path) -> None:
    """Make the names in it last. Syncing a file does not sync its name."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_file_system(directory: Path) -> None:
    """Sync the one that holds this directory. Another may be slow, or a dead network mount."""
    if sys.platform != "linux":
        os.sync()
        return
    import ctypes

    descriptor = os.open(directory, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(descriptor)


def write_synced(path: Path, content: bytes) -> None:
    """Even after a power cut, the file is the old one or the new. Only its owner can read it."""
    draft = path.with_name(f".{path.name}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file)
    draft.replace(path)
    sync_directory(path.parent)


def rewrite_file(path: Path, text: bytes) -> None:
    """Replace a file, even on a full disk. Spaces are added to the text, as room to grow into."""
    try:
        replace_file(path, text + b" " * _SPARE_BYTES)
    except OSError:
        # Writing over the blocks that it has takes no new one.
        size = path.stat().st_size if path.exists() else -1
        if len(text) > size:
            raise
        with path.open("r+b") as file:
            file.write(text.ljust(size))


def read_steady(path: Path) -> bytes:
    """Read a file that `rewrite_file` may be writing over, and never get a mix of two texts."""
    text = path.read_bytes()
    while (again := path.read_bytes()) != text:
        text = again
    return text
