"""A way for another user to a task's files, through directories that stay closed to that user.

The agent's directory is private, and those above it may be. Opening them would show the node's
other tasks. So, in a mount namespace of the process's own, each closed directory is covered by
one that holds only what the task was given.
"""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from covey.agent.drivers.process.runner.isolation.mounts import bind, enter_namespace, mount
from covey.agent.drivers.process.runner.isolation.users import Unstartable, User


def open_passage(paths: Sequence[str], user: User) -> None:
    """For a forked child that is still root, and already has the user's groups."""
    os.seteuid(user.uid)
    try:
        barriers = {path: barrier for path in paths if (barrier := _first_closed(path))}
    finally:
        os.seteuid(0)
    if not barriers:
        return
    try:
        _cover(barriers)
    except OSError as error:
        path, barrier = next(iter(barriers.items()))
        raise Unstartable(
            f"user {user.name} cannot reach {path}, and the agent cannot mount it for that user "
            f"({error.strerror}); give the agent CAP_SYS_ADMIN, or run `chmod o+x {barrier}`"
        ) from None


def _first_closed(path: str) -> str | None:
    for parent in reversed(Path(path).parents):
        try:
            os.stat(f"{parent}/.")
        except PermissionError:
            return str(parent)
    return None


def _cover(barriers: dict[str, str]) -> None:
    enter_namespace()
    sources = {path: os.open(path, os.O_RDONLY | os.O_NONBLOCK) for path in sorted(barriers)}
    for barrier in sorted(set(barriers.values())):
        mount("covey", barrier, "tmpfs", 0, "mode=755")
    mask = os.umask(0o022)
    for path, source in sources.items():
        if not os.path.lexists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            if stat.S_ISDIR(os.fstat(source).st_mode):
                os.mkdir(path)
            else:
                Path(path).touch()
            bind(f"/proc/self/fd/{source}", path, read_only=False)
        os.close(source)
    os.umask(mask)
