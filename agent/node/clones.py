"""Handles an agent's directory that was copied on the machine where the original is in use."""

import fcntl
import filecmp
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import structlog

from covey.agent.drivers.registry import state_directories
from covey.agent.drivers.shared.files import try_lock
from covey.agent.network.files import NetworkFiles
from covey.common.files import replace_file

log = structlog.get_logger()


def disown_copied_tasks(directory: Path) -> None:
    """Set aside a copy's driver state, or it would stop the original's tasks as leftovers.

    Call it before the drivers open. A directory that was moved keeps its tasks.
    """
    note, original = directory / "location", None
    with suppress(FileNotFoundError):
        original = Path(os.fsdecode(note.read_bytes()))
    if original == directory:
        return
    if original and _runs_the_same_node(original, directory):
        aside = Path(tempfile.mkdtemp(prefix="copied-", dir=directory))
        log.warning("this directory is a copy, so its tasks are left alone", of=str(original))
        for state in (*state_directories(directory), NetworkFiles(directory).root):
            with suppress(FileNotFoundError):
                state.rename(aside / state.name)
    with suppress(OSError):  # An agent must start on a full disk.
        replace_file(note, os.fsencode(directory))


def _runs_the_same_node(other: Path, directory: Path) -> bool:
    with suppress(OSError):
        same_node = filecmp.cmp(other / "identity.json", directory / "identity.json", shallow=False)
        if same_node and not other.samefile(directory):
            with (other / "agent.lock").open() as lock:
                return not try_lock(lock, fcntl.LOCK_SH)
    return False
