"""Reads a directory into the value of a secret or config."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from covey.schemas.archive import MAX_UNPACKED_BYTES, BadArchive, Entry, pack
from covey.schemas.errors import quoted


def pack_directory(path: Path) -> bytes:
    """The same files give the same bytes. Raises `ValueError` with a message for users.

    A link is packed as a copy of what it leads to, which must be inside the directory.
    """
    try:
        return pack(_walk(path, "", (Path(os.path.realpath(path)),)))
    except BadArchive as error:
        advice = "name a smaller directory, or put these files in an image or a volume"
        raise ValueError(f"{path} {error}; {advice}") from None
    except OSError as error:
        raise ValueError(f"cannot read {error.filename or path}: {error.strerror}") from None


def _walk(directory: Path, prefix: str, around: tuple[Path, ...]) -> Iterator[Entry]:
    """`around` has the real paths of the directories that are being read, the top one first."""
    with os.scandir(directory) as listing:
        for found in listing:
            path, name = directory / found.name, prefix + found.name
            real = _follow(path, around) if found.is_symlink() else around[-1] / found.name
            mode = path.stat().st_mode
            if stat.S_ISDIR(mode):
                yield Entry(name)
                yield from _walk(path, f"{name}/", (*around, real))
            elif stat.S_ISREG(mode):
                with path.open("rb") as file:
                    content = file.read(MAX_UNPACKED_BYTES + 1)
                # The other bits depend on the umask.
                yield Entry(name, content, bool(mode & stat.S_IXUSR))
            else:
                raise ValueError(
                    f"{path} is a socket, a pipe or a device, which cannot be uploaded; move it "
                    "out of the directory"
                )


def _follow(link: Path, around: tuple[Path, ...]) -> Path:
    real = Path(os.path.realpath(link))
    if not real.is_relative_to(around[0]):
        problem = "is outside the directory; replace the link with a copy, or remove it"
    elif not link.exists():
        problem = "does not exist; remove the link"
    elif any(each.is_relative_to(real) for each in around):
        problem = "leads back to the link; remove the link"
    else:
        return real
    raise ValueError(f"{link} is a link to {quoted(os.readlink(link))}, which {problem}")
