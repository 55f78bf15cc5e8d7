"""Sets up a task's directory. The task can write to it, so no link in it is followed."""

import errno
import os
import stat
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from covey.agent.drivers.process.runner.isolation.users import Account, SetupError
from covey.agent.drivers.shared.files import UserIds, open_directory


class Link(NamedTuple):
    source: str
    target: str
    own: bool
    read_only: bool = False
    bound: bool = False
    """The target is a mount point instead of a link, filled only in the program's namespace."""
    copy: str | None = None
    """The program's own file, which covers the source in its namespace."""


def check_layout(links: Sequence[Link]) -> None:
    targets = [path_names(link.target) for link in links]
    for link, names in zip(links, targets, strict=True):
        failure = f"cannot mount {link.target}"
        if not names or ".." in names:
            raise SetupError(f"{failure}: a process needs a path inside the task's directory")
        if any(names[:length] in targets for length in range(1, len(names))):
            raise SetupError(f"{failure}: it is inside another mount; choose another path")


def choose_mount_points(links: Sequence[Link], placed: Sequence[Link]) -> list[Link]:
    """Give a read-only volume a mount point, unless another program has a link there."""

    def choose(link: Link) -> Link:
        names = path_names(link.target)
        other = next((each for each in placed if path_names(each.target) == names), None)
        if other and other.source != link.source and (other.bound or link.read_only):
            raise _occupied(link)
        return link._replace(bound=other.bound if other else link.read_only)

    return [choose(link) for link in links]


def reuse_copies(links: Sequence[Link], placed: Sequence[Link], *, can_mount: bool) -> list[Link]:
    """Reuse another program's copy of a secret, since one link can lead to only one copy."""
    copies = {tuple(path_names(link.target)): link for link in placed if link.own}

    def choose(link: Link) -> Link:
        if link.own and (other := copies.get(tuple(path_names(link.target)))):
            with suppress(OSError):
                if Path(link.source).read_bytes() == Path(other.source).read_bytes():
                    own = link.source if can_mount and link.source != other.source else None
                    return link._replace(source=other.source, copy=own)
        return link

    return [choose(link) for link in links]


def set_up_directory(directory: str, links: Sequence[Link], user: Account | None) -> None:
    os.makedirs(directory, exist_ok=True)
    if user:
        for path in (directory, *(link.copy or link.source for link in links if link.own)):
            _hand_over(path, user)
    for link in links:
        _place(directory, link, user)


def working_directory(
    directory: str, wanted: str | None, links: Sequence[Link], user: Account | None
) -> str:
    """Resolve `workingDir`. An absolute one outside any mount is the node's; others are made."""
    if not wanted:
        return directory
    names, mounted = path_names(wanted), mount_containing(wanted, links)
    if os.path.isabs(wanted) and not mounted:
        return wanted
    path = os.path.join(directory, *names)
    if not mounted and ".." not in names and not os.path.isdir(path):
        with _opened(directory, names, user, f"cannot make the working directory {wanted}"):
            pass
    return path


def mount_containing(path: str, links: Sequence[Link]) -> Link | None:
    """Return the mount that contains this path of the task's directory."""
    names = path_names(path)
    targets = ((link, path_names(link.target)) for link in links)
    return next((link for link, target in targets if names[: len(target)] == target), None)


def _place(directory: str, link: Link, user: Account | None) -> None:
    names, failure = path_names(link.target), f"cannot mount {link.target}"
    if os.path.join(directory, *names) == link.source:
        return
    with _opened(directory, names[:-1], user, failure) as parent:
        with suppress(OSError):
            if os.readlink(names[-1], dir_fd=parent) == link.source:
                return  # Another of the task's programs has the same mount.
        try:
            if not link.bound:
                os.symlink(link.source, names[-1], dir_fd=parent)
            elif os.path.isdir(link.source):
                os.mkdir(names[-1], dir_fd=parent)
            else:
                os.close(os.open(names[-1], os.O_CREAT | os.O_EXCL, 0o444, dir_fd=parent))
        except FileExistsError:
            found = os.stat(names[-1], dir_fd=parent, follow_symlinks=False)
            if not link.bound or stat.S_ISLNK(found.st_mode):
                raise _occupied(link) from None


def _occupied(link: Link) -> SetupError:
    return SetupError(
        f"cannot mount {link.target}: the task's directory, which its programs share, has "
        "something else there; choose another path"
    )


@contextmanager
def _opened(root: str, names: Sequence[str], user: Account | None, failure: str) -> Generator[int]:
    try:
        with open_directory(root, names, user and UserIds(user.uid, user.gid)) as fd:
            yield fd
    except OSError as error:
        if error.errno not in (errno.ENOTDIR, errno.ELOOP) or error.filename not in names:
            raise
        raise SetupError(
            f"{failure}: {error.filename} is a file, a link or another mount; choose another path"
        ) from None


def _hand_over(path: str, user: Account) -> None:
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        found = os.fstat(fd)
        if found.st_uid in (0, user.uid):
            os.fchown(fd, user.uid, user.gid)
        elif user.uid:
            # Another user's program shares it, and only a closed directory keeps the rest out.
            if all(above.stat().st_mode & stat.S_IXOTH for above in Path(path).resolve().parents):
                raise SetupError(
                    f"cannot share {path} between two users; make the agent's directory private "
                    "with chmod 700"
                )
            shared = 0o777 if stat.S_ISDIR(found.st_mode) else 0o444
            os.fchmod(fd, stat.S_IMODE(found.st_mode) | shared)
    finally:
        os.close(fd)


def path_names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]
