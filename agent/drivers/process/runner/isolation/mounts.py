"""A mount namespace of a process's own, in which volumes can be read-only."""

import errno
import os
import re
import sys
from pathlib import Path

_CLONE_NEWNS = 0x20000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 0x1, 0x20, 0x1000, 0x4000, 0x80000
_KEPT_FLAGS = 0x2 | 0x4 | 0x8
"""nosuid, nodev and noexec, which have the same numbers in statvfs and in mount."""
_OUT_OF_REACH = (errno.ENOENT, errno.EINVAL, errno.EACCES)
"""From a mount that another hides, or that is closed even to root, as a user's FUSE mount is."""


def enter_namespace() -> None:
    """Nothing that is mounted from here on reaches the node's own mounts."""
    _call("unshare", _CLONE_NEWNS)
    mount("none", "/", "", _RECURSIVE | _SLAVE)


def can_mount() -> bool:
    """Only trying tells: a security module can deny what the capabilities allow."""
    if not (pid := os.fork()):
        try:
            enter_namespace()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def bind(source: str, target: str, *, read_only: bool) -> None:
    """With whatever is mounted below the source."""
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
    """A path as /proc/self/mountinfo gives it."""
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _call(function: str, *arguments: object) -> None:
    import ctypes

    if sys.platform != "linux":
        raise OSError(0, "that needs Linux")
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
