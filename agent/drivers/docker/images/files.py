"""Reads an image's files and users, through a container that has not been started."""

import base64
import io
import json
import tarfile
from pathlib import PurePosixPath

from covey.agent.drivers.docker.engine.api import NOT_FOUND, Json, ignoring
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.shared.files import UserIds
from covey.schemas.errors import CoveyError

USER_FILES = ("/etc/passwd", "/etc/group")


class ImageFiles:
    def __init__(self, engine: Engine, container: str) -> None:
        self._engine, self._route = engine, f"/containers/{container}/archive"

    async def mode(self, path: str) -> int | None:
        """Return a file's mode in Go's form, following a link, or None if it does not exist."""
        found = await self._stat(path)
        if found and found["linkTarget"]:
            found = await self._stat(found["linkTarget"])
        return found["mode"] if found else None

    async def steps(self, path: str) -> list[PurePosixPath]:
        """Return each path on the way to this one, with links followed."""
        steps, exists = [PurePosixPath("/")], True
        for name in PurePosixPath(path).parts[1:]:
            steps.append(steps[-1] / name)
            found = await self._stat(str(steps[-1])) if exists else None
            exists = found is not None
            if found and found["linkTarget"]:
                steps.append(PurePosixPath(found["linkTarget"]))
        return steps

    async def resolve(self, path: str) -> PurePosixPath:
        return (await self.steps(path))[-1]

    async def find_user(self, user: str) -> UserIds:
        """Resolve `USER[:GROUP]` by the container's own /etc/passwd and /etc/group."""
        name, _, group = user.partition(":")
        found = UserIds() if name in ("", "0") else _user(name, await self._read("/etc/passwd"))
        if group.isdecimal():
            return found._replace(gid=int(group))
        return found._replace(gid=_group(group, await self._read("/etc/group"))) if group else found

    async def _stat(self, path: str) -> Json | None:
        """Return a file's `mode`, and for a link the `linkTarget` that it finally leads to."""
        with ignoring(NOT_FOUND):
            async with self._engine.stream("HEAD", self._route, path=path) as response:
                stat = response.headers.get("x-docker-container-path-stat", "")
                return json.loads(base64.b64decode(stat))

    async def _read(self, path: str) -> str:
        """Return a file's text, following a link. It is empty if there is no such file."""
        with ignoring(NOT_FOUND):
            archive = await self._engine.request("GET", self._route, path=path)
            with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
                member = tar.next()
                if member and member.isfile() and (file := tar.extractfile(member)):
                    return file.read().decode(errors="replace")
            if (found := await self._stat(path)) and found["linkTarget"] not in ("", path):
                return await self._read(found["linkTarget"])
        return ""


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
