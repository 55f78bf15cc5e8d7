"""Moves files into a volume that tasks may have mounted, so that no crash leaves it half full.

The directory itself must stay, since a mount would go on showing one that was replaced.
"""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.shared.files import open_directory
from covey.common.files import sync_directory

_MOST_PLACEHOLDERS = 1000


def is_unfilled(volume: Path) -> bool:
    """Whether it is empty, or has gained only placeholders since it was last found empty.

    A mount inside the volume leaves an empty file or directory there, and so does a `subPath`.
    """
    mark = _unfilled_mark(volume)
    count = _placeholders_in(volume, _MOST_PLACEHOLDERS if mark.exists() else 0)
    if count == 0:
        mark.touch()
    elif count is None:
        note_filled(volume)
    return count is not None


def note_filled(volume: Path) -> None:
    _unfilled_mark(volume).unlink(missing_ok=True)


def _unfilled_mark(volume: Path) -> Path:
    return volume.with_name(f".covey-unfilled-{volume.name}")


def _placeholders_in(volume: Path, most: int) -> int | None:
    """None if it holds anything else or more than the `most`, or cannot be read."""
    count, unvisited = 0, [str(volume)]
    try:
        while unvisited:
            with os.scandir(unvisited.pop()) as entries:
                for entry in entries:
                    found, count = entry.stat(follow_symlinks=False), count + 1
                    is_directory = stat.S_ISDIR(found.st_mode)
                    if count > most or (found.st_size and not is_directory):
                        return None
                    if is_directory:
                        unvisited.append(entry.path)
    except OSError:
        return None
    return count


def move_in(complete: Path, volume: Path) -> None:
    """Move the entries of `complete`, a directory beside the volume, and remove it."""
    complete.rename(_arriving(volume))
    sync_directory(volume.parent)
    _finish(volume)


def finish_moves(volumes: Path) -> None:
    """Complete what an earlier agent began. Call it before any task starts or is resumed."""
    for volume in map(Path.resolve, volumes.glob("[!.]*")):
        with suppress(FileNotFoundError):
            _finish(volume)


def _arriving(volume: Path) -> Path:
    return volume.with_name(f".covey-arriving-{volume.name}")


def _finish(volume: Path) -> None:
    arriving = _arriving(volume)
    unvisited: list[tuple[str, ...]] = [()]
    while unvisited:
        names = unvisited.pop()
        source = arriving.joinpath(*names)
        given = source.stat()
        with open_directory(volume, names, None) as directory:
            if names and os.fstat(directory).st_uid == 0:  # No user has been given it yet.
                os.fchown(directory, given.st_uid, given.st_gid)
                os.fchmod(directory, stat.S_IMODE(given.st_mode))
            for entry in list(source.iterdir()):
                if _move_unless_taken(entry, directory):
                    unvisited.append((*names, entry.name))
            os.fsync(directory)
    shutil.rmtree(arriving)


def _move_unless_taken(entry: Path, directory: int) -> bool:
    """What a task has written stays. Return whether two directories remain to be merged."""
    try:
        there = os.stat(entry.name, dir_fd=directory, follow_symlinks=False)
    except FileNotFoundError:
        os.rename(entry, entry.name, dst_dir_fd=directory)
        return False
    return stat.S_ISDIR(there.st_mode) and stat.S_ISDIR(entry.lstat().st_mode)
