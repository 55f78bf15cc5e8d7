"""The user, directory, mounts and cgroups in which a program and its commands all start."""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from covey.agent.drivers.process.runner.isolation import cgroups, users
from covey.agent.drivers.process.runner.isolation.directory import (
    Link,
    check_layout,
    choose_mount_points,
    path_names,
    reuse_copies,
    set_up_directory,
    working_directory,
)
from covey.agent.drivers.process.runner.isolation.mounts import bind, enter_namespace, expose_paths
from covey.agent.drivers.process.runner.isolation.users import Account, SetupError


class ProcessSpec(NamedTuple):
    """A program, as the agent asks for it."""

    command: Sequence[str]
    env: dict[str, str]
    directory: str
    user: str | None
    working_dir: str | None
    links: Sequence[Link]
    limits: dict[str, float]
    """By cgroup controller."""
    best_effort: bool
    """What cannot be enforced is a warning, instead of a reason not to start."""
    resolv_conf: str | None = None
    interactive: bool = False
    terminal: tuple[int, int] | None = None


class ProcessEnv(NamedTuple):
    """What a process starts in. It may hold secrets, so it is kept only in memory."""

    env: dict[str, str]
    directory: str
    cwd: str
    user: Account | None = None
    links: Sequence[Link] = ()
    cgroups: tuple[str, ...] = ()
    best_effort: bool = False
    resolv_conf: str | None = None
    """The file that it sees as /etc/resolv.conf."""

    @property
    def plain(self) -> bool:
        """Whether there is nothing to `enter`."""
        return not (self.user or self.cgroups or self._mounted)

    @property
    def _mounted(self) -> list[Link]:
        return [link for link in self.links if link.bound or link.read_only or link.copy]

    def enter(self) -> list[str]:
        """Set up a child between fork and exec, and return any warnings."""
        unenforced: list[str] = []
        for directory in self.cgroups:
            try:
                cgroups.join(directory)
            except OSError as error:
                unenforced.append(
                    f"a limit is not enforced: cannot join {directory}: {error.strerror}"
                )
        require_enforced(unenforced, best_effort=self.best_effort)
        if self._mounted:
            self._mount()
        if user := self.user:
            os.setgroups(user.groups)
            os.setgid(user.gid)
            linked = (link.source for link in self.links if not link.bound)
            expose_paths([self.directory, *linked], user)
            _hand_over_streams(user)
            os.setuid(user.uid)
        try:
            os.chdir(self.cwd)
        except OSError as error:
            who = f"user {user.name} " if user else ""
            raise SetupError(f"{who}cannot use {self.cwd}: {error.strerror}") from None
        return unenforced

    def _mount(self) -> None:
        enter_namespace()
        for link in self._mounted:
            point = os.path.join(self.directory, *path_names(link.target))
            source, target = link.copy or link.source, point if link.bound else link.source
            try:
                bind(source, target, read_only=link.read_only)
            except OSError as error:
                raise SetupError(f"cannot mount {link.target}: {error.strerror}") from None


def require_enforced(unenforced: Sequence[str], *, best_effort: bool) -> None:
    if unenforced and not best_effort:
        raise SetupError(unenforced[0].replace("is not enforced", "cannot be enforced", 1))


def unenforced_mounts(links: Iterable[Link]) -> list[str]:
    """Return the warnings of a node that cannot mount."""
    return [
        f"readOnly on {link.target} is not enforced: the agent needs Linux and CAP_SYS_ADMIN"
        for link in links
        if link.read_only
    ]


def prepare(
    spec: ProcessSpec, limits: cgroups.Cgroups, running: Iterable[ProcessEnv], *, can_mount: bool
) -> tuple[ProcessEnv, list[str]]:
    """Set up a program beside the task's running ones. Also return what is not enforced."""
    directory, links = spec.directory, spec.links
    joined, unenforced = limits.create()
    if not can_mount:
        unenforced += unenforced_mounts(links)
        links = [link._replace(read_only=False) for link in links]
    require_enforced(unenforced, best_effort=spec.best_effort)
    if spec.resolv_conf and not can_mount:
        unenforced.append("it cannot use services' names: the agent needs CAP_SYS_ADMIN")
    if links:
        beside = (other for other in running if other.directory == directory)
        placed = [link for other in beside for link in other.links]
        check_layout([*links, *placed])
        links = choose_mount_points(reuse_copies(links, placed, can_mount=can_mount), placed)
    named = users.find_account(spec.user) if spec.user else None
    user = named if named and users.must_switch(named) else None
    set_up_directory(directory, links, user)
    cwd = working_directory(directory, spec.working_dir, links, user)
    env = {"PWD": cwd}
    if named:
        home = named.home if named.home and os.path.isdir(named.home) else directory
        env |= {"HOME": home, "USER": named.name, "LOGNAME": named.name}
    env |= spec.env
    process_env = ProcessEnv(env, directory, cwd, user, links, joined, spec.best_effort)
    return process_env._replace(resolv_conf=spec.resolv_conf if can_mount else None), unenforced


def _hand_over_streams(user: Account) -> None:
    """Give the user the standard streams, or the program could not open /dev/stdout."""
    for fd in range(3):
        if stat.S_ISFIFO(os.fstat(fd).st_mode) or os.isatty(fd):
            with suppress(OSError):
                os.fchown(fd, user.uid, -1)
