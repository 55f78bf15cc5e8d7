"""What a program, its checks and its attached commands all start in."""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from . import cgroups
from .directory import Link, furnish, reuse_copies, working_directory
from .passage import open_passage
from .users import Unstartable, User, find_user, must_switch


class Request(NamedTuple):
    """A program, as the agent asks for it."""

    command: Sequence[str]
    env: dict[str, str]
    directory: str
    user: str | None
    working_dir: str | None
    links: Sequence[Link]
    limits: dict[str, float]
    """By controller."""
    warnings: Sequence[str]


class Surroundings(NamedTuple):
    """The environment may hold secrets, so this is kept only in memory."""

    env: dict[str, str]
    directory: str
    cwd: str
    user: User | None = None
    links: Sequence[Link] = ()
    cgroups: tuple[str, ...] = ()

    def enter(self) -> list[str]:
        """For a child between fork and exec. Returns warnings."""
        warnings: list[str] = []
        if user := self.user:
            os.setgroups(user.groups)
            os.setgid(user.gid)
            open_passage([self.directory, *(link.source for link in self.links)], user)
            _hand_over_streams(user)
        for directory in self.cgroups:
            try:
                cgroups.join(directory)
            except OSError as error:
                warnings.append(
                    f"a limit is not enforced: cannot join {directory}: {error.strerror}"
                )
        if user:
            os.setuid(user.uid)
            try:
                os.chdir(self.cwd)
            except OSError as error:
                reason = f"user {user.name} cannot use {self.cwd}: {error.strerror}"
                raise Unstartable(reason) from None
        return warnings


def prepare(request: Request, running: Iterable[Surroundings]) -> Surroundings:
    """Make all but the cgroups."""
    directory, links = request.directory, request.links
    if links:
        beside = (other for other in running if other.directory == directory)
        links = reuse_copies(links, [link for other in beside for link in other.links])
    named = find_user(request.user) if request.user else None
    user = named if named and must_switch(named) else None
    furnish(directory, links, user)
    cwd = working_directory(directory, request.working_dir, links, user)
    env = {"PWD": cwd}
    if named:
        home = named.home if named.home and os.path.isdir(named.home) else directory
        env |= {"HOME": home, "USER": named.name, "LOGNAME": named.name}
    return Surroundings(env | request.env, directory, cwd, user, links)


def _hand_over_streams(user: User) -> None:
    """Or the program could not open /dev/stdout."""
    for fd in range(3):
        if stat.S_ISFIFO(os.fstat(fd).st_mode) or os.isatty(fd):
            with suppress(OSError):
                os.fchown(fd, user.uid, -1)
