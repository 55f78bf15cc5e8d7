"""Reads an image's files and users, through a container that has not been started."""

import base64
import io
import json
import tarfile
from pathlib import PurePosixPath

from covey.agent.drivers.docker.engine.api import NOT_FOUND, Json, Refused, ignoring
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.shared.files import UserIds
from covey.schemas.errors import CoveyError

USER_FILES = ("/etc/passwd", "/etc/group")


class ImageFiles:
    def __init__(self, engine: Engine, container: str) -> None:
        self._engine, self._container = engine, container

    async def mode(self, path: str) -> int | None:
        """Return a file's mode in Go's form, following a link, or None if it does not exist."""
        found = await stat_path(self._engine, self._container, path)
        if found and found["linkTarget"]:
            found = await stat_path(self._engine, self._container, found["linkTarget"])
        return found["mode"] if found else None

    async def steps(self, path: str) -> list[PurePosixPath]:
        """Return each path on the way to this one, with links followed."""
        steps, exists = [PurePosixPath("/")], True
        for name in PurePosixPath(path).parts[1:]:
            steps.append(steps[-1] / name)
            found = (
                await stat_path(self._engine, self._container, str(steps[-1])) if exists else None
            )
            exists = found is not None
            if found and found["linkTarget"]:
                steps.append(PurePosixPath(found["linkTarget"]))
        return steps

    async def resolve(self, path: str) -> PurePosixPath:
        return (await self.steps(path))[-1]


async def stat_path(engine: Engine, container: str, path: str) -> Json | None:
    """Return a file's `mode`, and for a symbolic link the `linkTarget` that it finally leads to."""
    with ignoring(NOT_FOUND):
        async with engine.stream("HEAD", f"/containers/{container}/archive", path=path) as got:
            return json.loads(base64.b64decode(got.headers.get("X-Docker-Container-Path-Stat", "")))


async def read_file(engine: Engine, container: str, path: str) -> str:
    """Return a file's text, following a symbolic link. It is empty if there is no such file."""
    try:
        archive = await engine.fetch("GET", f"/containers/{container}/archive", path=path)
    except Refused as refusal:
        if refusal.status != NOT_FOUND:
            raise
        return ""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        member = tar.next()
        if member and member.isfile() and (file := tar.extractfile(member)):
            return file.read().decode(errors="replace")
    found = await stat_path(engine, container, path)
    target: str = found["linkTarget"] if found else ""
    return await read_file(engine, container, target) if target and target != path else ""


async def find_user(engine: Engine, container: str, user: str) -> UserIds:
    """Resolve `USER[:GROUP]` by the container's own /etc/passwd and /etc/group."""
    name, _, group = user.partition(":")
    found = UserIds()
    if name not in ("", "0"):
        found = _user(name, await read_file(engine, container, "/etc/passwd"))
    if group.isdecimal():
        return found._replace(gid=int(group))
    if group:
        return found._replace(gid=_group(group, await read_file(engine, container, "/etc/group")))
    return found


def _user(name: str, passwd: str) -> UserIds:
    for fields in _rows(passwd):
        if name in (fields[0], fields[2]):
            return UserIds(int(fields[2]), int(fields[3]) if fields[3].isdecimal() else 0)
    if name.isdecimal():
        return UserIds(int(name))
    raise CoveyError(f"the image has no user {name}; give one from its /etc/passwd, or a number")


def _group(name: str, groups: str) -> int:
    for fields in _rows(groups):
        if fields[0] == name:
            return int(fields[2])
    raise CoveyError(f"the image has no group {name}; give one from its /etc/group, or a number")


def _rows(text: str) -> list[list[str]]:
    rows = ([*line.strip().split(":"), "", "", ""] for line in text.splitlines())
    return [fields for fields in rows if fields[2].isdecimal()]
