"""Reads the node's own files, also for an agent that is in a container."""

import os
from contextlib import suppress
from pathlib import Path

from covey.agent.network.mesh.keeper import has_keeper

_MOST_STEPS = 200


def read_node_file(run: Path, path: str) -> str:
    """An agent in a container has a copy that goes stale, so it looks through the node's init."""
    if has_keeper(run):
        with suppress(OSError):
            return resolve_under(Path("/proc/1/root"), path).read_text(errors="replace")
    with suppress(OSError):
        return Path("/", path).read_text(errors="replace")
    return ""


def resolve_under(root: Path, path: str) -> Path:
    """Follow links as a process with that root would. The kernel would start from this one's."""
    found, left = root, path.split("/")
    for _ in range(_MOST_STEPS):
        if not left:
            return found
        if (part := left.pop(0)) == "..":
            found = found if found == root else found.parent
        elif part not in ("", ".") and (found / part).is_symlink():
            left[:0] = (target := os.readlink(found / part)).split("/")
            found = root if target.startswith("/") else found
        else:
            found /= part
    raise OSError(f"{path} is a loop of links")
