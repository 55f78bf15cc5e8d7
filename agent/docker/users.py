"""Handing what Covey made for a container to the user that it runs as."""

import io
import os
import stat
import tarfile
from pathlib import Path

from ...schemas.errors import CoveyError
from ..driver import Launch
from .engine import NOT_FOUND, Engine, Refused

_SHARED_DIRECTORY = 0o1777


async def find_user(engine: Engine, container: str, user: str) -> int:
    """The number of `USER[:GROUP]`, by the container's own /etc/passwd."""
    name = user.partition(":")[0]
    if name in ("", "root") or name.isdecimal():
        return int(name) if name.isdecimal() else 0
    for line in (await _read_file(engine, container, "/etc/passwd")).splitlines():
        fields = line.split(":")
        if fields[0] == name and len(fields) > 2 and fields[2].isdecimal():
            return int(fields[2])
    raise CoveyError(f"the image has no user {name}; give one from its /etc/passwd, or a number")


async def _read_file(engine: Engine, container: str, path: str) -> str:
    try:
        async with engine.stream("GET", f"/containers/{container}/archive", path=path) as got:
            archive = await got.rest()
    except Refused as refusal:
        if refusal.status != NOT_FOUND:
            raise
        return ""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        member = tar.next()
        file = tar.extractfile(member) if member and member.isfile() else None
        return file.read().decode(errors="replace") if file else ""


def hand_over(launch: Launch, user: int) -> None:
    agent = os.geteuid()
    if user in (0, agent):
        return
    if launch.directory.stat().st_uid in (agent, user):
        _give(launch.directory, user)
    else:  # Another of the task's programs has it.
        launch.directory.chmod(_SHARED_DIRECTORY)
    for mount in launch.mounts:
        # A program that only reads a volume does not take it from the one that writes it.
        reads = mount.read_only and mount.source.is_dir()
        if mount.own and not (reads and mount.source.stat().st_uid != agent):
            _give(mount.source, user)


def _give(path: Path, user: int) -> None:
    if os.geteuid() == 0:
        os.chown(path, user, -1, follow_symlinks=False)
    elif not all(parent.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH) for parent in path.parents):
        # Only root can give a file away, but the node's other users cannot reach this one.
        path.chmod(_SHARED_DIRECTORY if path.is_dir() else 0o444)
    else:
        raise CoveyError(
            f"cannot hand {path} to user {user}; "
            "run the agent as root, or make its directory private with chmod 700"
        )
