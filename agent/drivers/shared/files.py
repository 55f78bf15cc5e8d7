"""Records that survive a kill at any moment, and directories made without following links."""

import fcntl
import os
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from covey.common.files import replace_file

T = TypeVar("T")

_COMPACT_AT = 64 * 1024
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class UserIds(NamedTuple):
    uid: int = 0
    gid: int = 0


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


def load_state(path: Path, parse: Callable[[bytes], T]) -> T | None:
    """Return the newest saved state that parses, if any does."""
    for state in reversed(path.read_bytes().split(b"\n")):
        with suppress(ValueError, TypeError, AttributeError):
            return parse(state)
    return None


def state_files(directory: Path) -> list[Path]:
    return [path for path in directory.iterdir() if not path.name.startswith(".")]


@contextmanager
def open_directory(root: str | Path, names: Iterable[str], owner: UserIds | None) -> Generator[int]:
    """Yield a descriptor of a directory under `root`. Missing ones are made, and given to `owner`.

    It follows no link, since another program of the task may be writing there.
    """
    with ExitStack() as opened:
        fd = os.open(root, _DIRECTORY)
        opened.callback(os.close, fd)
        for name in names:
            made = False
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=fd)
                made = True
            fd = os.open(name, _DIRECTORY, dir_fd=fd)
            opened.callback(os.close, fd)
            if made:  # Any user may have to pass through it, whatever the agent's umask.
                os.fchmod(fd, os.fstat(fd).st_mode | 0o755)
            if made and owner:
                os.fchown(fd, *owner)
        yield fd


def try_lock(file: int | IO[Any], kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
