"""Gives the files and volumes that Covey made for a container to the user that it runs as."""

import hashlib
import io
import os
import stat
import tarfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from covey.agent.drivers.base import Launch, Mount
from covey.agent.drivers.docker.containers.helpers import HelperContainers, bind
from covey.agent.drivers.docker.engine.client import Engine, EngineSetup
from covey.agent.drivers.shared.files import UserIds
from covey.schemas.errors import CoveyError

_SHARED_DIRECTORY = 0o1777


class Ownership:
    def __init__(self, engine: Engine, helpers: HelperContainers, handed: Path) -> None:
        """`handed` is a directory that says, for each volume, whom Covey last gave it to."""
        self._engine, self._helpers, self._handed = engine, helpers, handed

    async def hand_over(
        self,
        launch: Launch,
        image: str,
        user: UserIds,
        setup: EngineSetup,
        populated: Collection[Path],
    ) -> None:
        _share_task_directory(launch.directory, user, setup)
        own = [mount for mount in launch.mounts if mount.own]
        volumes = [
            each.source
            for each in own
            if each.source.is_dir()
            and self._takes(each, user, setup, populated=each.source in populated)
        ]
        # An agent that is not root can no longer read a file that it has handed over.
        files = {
            path: owner
            for mount in own
            for path, owner in _content_owners(mount, user)
            if path.stat().st_uid == os.geteuid()
        }
        beyond_reach: dict[Path, UserIds] = {}
        for path, owner in (files | dict.fromkeys(volumes, user)).items():
            uid = setup.on_node(owner.uid)
            if os.geteuid() == 0 and uid is not None:
                if path in files or path.stat().st_uid != uid:
                    os.chown(path, uid, setup.root.gid + owner.gid)
            elif path.stat().st_uid != uid:
                beyond_reach[path] = owner
        if beyond_reach:
            await self._give_through_engine(image, beyond_reach)
        for path in volumes if user.uid else ():
            self._handed.mkdir(exist_ok=True)
            self._note(path).write_text(str(path.stat().st_uid))

    def _note(self, volume: Path) -> Path:
        return self._handed / hashlib.sha256(os.fsencode(volume)).hexdigest()

    def _takes(self, volume: Mount, user: UserIds, setup: EngineSetup, *, populated: bool) -> bool:
        """Whether the user gets the volume. It is never taken from an owner that others chose."""
        owner = volume.source.stat().st_uid
        if volume.read_only:
            return False
        if not user.uid:
            return owner == os.geteuid() and setup.root.uid != 0
        if owner in (0, os.geteuid(), setup.on_node(0), setup.on_node(user.uid)):
            return True
        note = self._note(volume.source)
        return volume.first and (populated or (note.exists() and note.read_text() == str(owner)))

    async def _give_through_engine(self, image: str, owners: Mapping[Path, UserIds]) -> None:
        """Change owners by uploading an archive, since the Engine can where only root could."""
        archive, folders = io.BytesIO(), dict[Path, int]()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for path, user in owners.items():
                number = folders.setdefault(path if path.is_dir() else path.parent, len(folders))
                entry, data = tarfile.TarInfo(str(number)), b""
                entry.uid, entry.gid, entry.mode = *user, stat.S_IMODE(path.stat().st_mode)
                if path.is_dir():
                    entry.type = tarfile.DIRTYPE
                else:
                    data = _read_whatever_its_mode(path)
                    entry.name, entry.size = f"{number}/{path.name}", len(data)
                tar.addfile(entry, io.BytesIO(data))
        mounts = [bind(folder, f"/covey/{number}") for folder, number in folders.items()]
        async with self._helpers.container(image, {"HostConfig": {"Mounts": mounts}}) as container:
            await self._engine.upload(container, archive.getvalue(), "/covey")


def _content_owners(mount: Mount, user: UserIds) -> Iterator[tuple[Path, UserIds]]:
    """Yield the paths of a secret or config that are to change hands, each with its new owner."""
    owner = UserIds(*mount.owner) if mount.owner else user
    if mount.source.is_file():
        yield mount.source, owner
    elif mount.unpacked and mount.owner:
        paths = (mount.source, *mount.source.rglob("*"))
        # An agent that is not root keeps the directories, or it could not delete their files.
        yield from ((path, owner) for path in paths if os.geteuid() == 0 or path.is_file())


def _read_whatever_its_mode(path: Path) -> bytes:
    mode = path.stat().st_mode
    path.chmod(mode | stat.S_IRUSR)
    try:
        return path.read_bytes()
    finally:
        path.chmod(mode)


def _share_task_directory(directory: Path, user: UserIds, setup: EngineSetup) -> None:
    """Let the user write there. An agent that is not root stays the owner, so it can delete it."""
    agent, uid, owner = os.geteuid(), setup.on_node(user.uid), directory.stat().st_uid
    if uid in (0, owner) or (not user.uid and owner != agent):
        return
    if agent == 0 and uid is not None:
        if owner in (agent, setup.on_node(0)):
            os.chown(directory, uid, -1)
        else:  # Another of the task's programs has it.
            directory.chmod(_SHARED_DIRECTORY)
    elif all(up.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH) for up in directory.parents):
        raise CoveyError(
            f"cannot hand {directory} to user {user.uid}; "
            "run the agent as root, or make its directory private with chmod 700"
        )
    else:  # The node's other users cannot reach it.
        directory.chmod(_SHARED_DIRECTORY)
