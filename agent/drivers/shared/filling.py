"""Moves files into a volume that tasks may have mounted, so that no crash leaves it half full.

The directory itself must stay, since a mount would go on showing one that was replaced.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from covey.common.files import sync_directory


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
    for entry in list(arriving.iterdir()):
        if not os.path.lexists(volume / entry.name):  # What a task has written stays.
            entry.rename(volume / entry.name)
    sync_directory(volume)
    shutil.rmtree(arriving)
