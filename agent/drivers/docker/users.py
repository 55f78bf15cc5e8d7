"""Who a container runs as, by its own /etc/passwd and /etc/group."""

from typing import NamedTuple

from covey.agent.drivers.docker.containers.helpers import read_file
from covey.agent.drivers.docker.engine.base import Engine
from covey.schemas.errors import CoveyError

USER_FILES = ("/etc/passwd", "/etc/group")


class User(NamedTuple):
    uid: int = 0
    gid: int = 0


async def find_user(engine: Engine, container: str, user: str) -> User:
    """The numbers of `USER[:GROUP]`."""
    name, _, group = user.partition(":")
    found = User()
    if name not in ("", "0"):
        found = _user(name, await read_file(engine, container, "/etc/passwd"))
    if group.isdecimal():
        return found._replace(gid=int(group))
    if group:
        return found._replace(gid=_group(group, await read_file(engine, container, "/etc/group")))
    return found


def _user(name: str, passwd: str) -> User:
    for fields in _rows(passwd):
        if name in (fields[0], fields[2]):
            return User(int(fields[2]), int(fields[3]) if fields[3].isdecimal() else 0)
    if name.isdecimal():
        return User(int(name))
    raise CoveyError(f"the image has no user {name}; give one from its /etc/passwd, or a number")


def _group(name: str, groups: str) -> int:
    for fields in _rows(groups):
        if fields[0] == name:
            return int(fields[2])
    raise CoveyError(f"the image has no group {name}; give one from its /etc/group, or a number")


def _rows(text: str) -> list[list[str]]:
    rows = ([*line.strip().split(":"), "", "", ""] for line in text.splitlines())
    return [fields for fields in rows if fields[2].isdecimal()]
