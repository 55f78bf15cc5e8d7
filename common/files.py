"""Writing files so that a crash, a power cut or a full disk never leaves half of one.

The runner imports this, so it uses only the standard library.
"""

import os
import sys
from pathlib import Path

_SPARE_BYTES = 2048


def replace_file(
    path: Path, content: bytes, *, mode: int = 0o600, sync: bool = False, shared: bool = False
) -> None:
    """Replace the file atomically. Nobody else can read it before it has `mode`.

    With `sync`, it is the old file or the whole new one even after a power cut. The temporary file
    has a fixed name, so that kills cannot pile them up, unless the file is `shared` with other
    processes that may write it at the same time.
    """
    temporary = path.with_name(f".{os.urandom(8).hex() if shared else path.name}.tmp")
    temporary.unlink(missing_ok=True)
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            if mode != 0o600:
                os.fchmod(file.fileno(), mode)
            if sync:
                file.flush()
                os.fsync(file)
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    if sync:
        sync_directory(path.parent)


def write_private(path: Path, text: str) -> None:
    """Replace a file that holds secrets, and make its directory if there is none."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    replace_file(path, text.encode(), shared=True)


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
