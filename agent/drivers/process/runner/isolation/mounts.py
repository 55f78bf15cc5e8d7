"""A program's own mount namespace: for read-only volumes, and to reach closed directories."""

import errno
import os
import re
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from covey.agent.drivers.process.runner.isolation.users import Account, SetupError

_CLONE_FS, _CLONE_NEWNS = 0x200, 0x20000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 0x1, 0x20, 0x1000, 0x4000, 0x80000
_KEPT_FLAGS = 0x2 | 0x4 | 0x8
"""nosuid, nodev and noexec, which have the same numbers in statvfs and in mount."""
_OUT_OF_REACH = (errno.ENOENT, errno.EINVAL, errno.EACCES)
"""The errors of a mount that another hides, or that is closed even to root, as FUSE can be."""


def enter_namespace() -> None:
    """Nothing that is mounted from here on reaches the node's own mounts."""
    _call("unshare", _CLONE_NEWNS)
    mount("none", "/", "", _RECURSIVE | _SLAVE)


def join_namespace(descriptor: int) -> None:
    """It works in a thread, which must first stop sharing its root and working directory."""
    _call("unshare", _CLONE_FS)
    _call("setns", descriptor, _CLONE_NEWNS)


def can_mount() -> bool:
    """Try it, since a security module can deny what the capabilities allow."""
    if not (pid := os.fork()):
        try:
            enter_namespace()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def bind(source: str, target: str, *, read_only: bool) -> None:
    """Bind-mount the source, with whatever is mounted below it."""
    mount(source, target, "", _BIND | _RECURSIVE)
    if not read_only:
        return
    top = os.path.realpath(target)
    table = Path("/proc/self/mountinfo").read_text(errors="surrogateescape")
    points = {unescape(line.split(" ")[4]) for line in table.split("\n") if line}
    # Before Linux 5.12, each mount has to be made read-only by itself.
    _make_read_only(top)
    for point in points:
        if top in map(str, Path(point).parents):
            try:
                _make_read_only(point)
            except OSError as error:
                if error.errno not in _OUT_OF_REACH:
                    raise


def _make_read_only(point: str) -> None:
    kept = os.statvfs(point).f_flag & _KEPT_FLAGS
    mount("none", point, "", _BIND | _REMOUNT | _READ_ONLY | kept)


def mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    import ctypes

    names = map(os.fsencode, (source, target, kind))
    _call("mount", *names, ctypes.c_ulong(flags), options.encode())


def unescape(field: str) -> str:
    """Decode a path from /proc/self/mountinfo."""
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _call(function: str, *arguments: object) -> None:
    import ctypes

    if sys.platform != "linux":
        raise OSError(0, "that needs Linux")
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def expose_paths(paths: Sequence[str], user: Account) -> None:
    """Let the user reach these paths, though directories above them stay closed to that user.

    The agent's directory is private, and those above it may be. Opening them would expose the
    node's other tasks. So, in a mount namespace of the process's own, each closed directory is
    covered by one that holds only these paths.

    Call it in a forked child that is still root, and already has the user's groups.
    """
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
        raise SetupError(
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
