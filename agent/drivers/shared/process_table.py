"""Finding every process of a task, without cgroups, privileges or a helper process.

A task starts in a session of its own and carries a mark, a random number that its descendants
inherit. So a child that calls setsid and loses its parent is still found, by a later runner too.
"""

import os
import resource
import sys
from collections.abc import Collection, Generator, Iterable
from contextlib import AbstractContextManager, contextmanager, suppress
from signal import SIGINT
from typing import NamedTuple, Protocol

PROBES_PER_MARK = 1 << 16
"""The low bits of a mark number a task's checks and attached commands. Its own are 0."""

_RLIMIT_LOCKS = 10
_RESCANS = 4
_SHELLS = frozenset({"sh", "ash", "dash", "bash", "ksh", "mksh", "zsh"})


class Tree:
    def __init__(self, mark: int, session: int | None) -> None:
        self.mark = mark
        self.session = session
        self.program: int | None = None
        """What the main process, a shell, was running when it got the stop signal."""


class Member(NamedTuple):
    """What decides when a process gets its task's stop signal."""

    parent: int
    program: str
    catches: bool = False
    """It has a handler for that signal."""
    reads_pipe: bool = False

    @property
    def is_shell(self) -> bool:
        return self.program in _SHELLS


class ProcessTable(Protocol):
    def boot(self) -> str:
        """Differs after a reboot."""
        ...

    def pids(self) -> Iterable[int]: ...

    def birth(self, pid: int) -> str | None:
        """When the process started, or None if it has ended."""
        ...

    def children(self, pid: int) -> Iterable[int]: ...

    def member(self, pid: int, signal: int) -> Member | None: ...

    def mark_of(self, pid: int) -> int: ...

    def marking(self, mark: int, env: dict[str, str]) -> AbstractContextManager[dict[str, str]]:
        """A process started inside this, with the environment that it gives, has the mark."""
        ...


class LinuxTable:
    """The mark is the soft limit on file locks, which Linux inherits but does not enforce.

    Unlike a variable it survives `env -i` and a rewritten process title, and one system call
    reads it.
    """

    def boot(self) -> str:
        return _read("/proc/sys/kernel/random/boot_id").decode().strip()

    def pids(self) -> Iterable[int]:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]

    def birth(self, pid: int) -> str | None:
        fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        if not fields:
            return None
        state, threads, started = fields[0], int(fields[17]), fields[19]
        # A zombie's other threads can still be running, and holding its ports.
        return None if state in b"ZX" and threads <= 1 else started.decode()

    def children(self, pid: int) -> Iterable[int]:
        return map(int, _read(f"/proc/{pid}/task/{pid}/children").split())

    def member(self, pid: int, signal: int) -> Member | None:
        head, _, rest = _read(f"/proc/{pid}/stat").rpartition(b")")
        if not (fields := rest.split()):
            return None
        # Its name is a script's own, and its executable may be busybox, so either can tell.
        name = os.fsdecode(head.partition(b"(")[2])
        executable = os.path.basename(_link(f"/proc/{pid}/exe")).removesuffix(" (deleted)")
        member = Member(
            parent=int(fields[1]),
            program=name if executable in ("", "busybox") else executable,
            catches=bool(int(fields[31]) >> (signal - 1) & 1),
            reads_pipe=_link(f"/proc/{pid}/fd/0").startswith("pipe:"),
        )
        if signal == SIGINT and member.is_shell:  # A shell catches this one without being told to.
            words = _read(f"/proc/{pid}/cmdline")
            return member._replace(catches=b"\0-c\0" not in words or b"trap" in words)
        return member

    def mark_of(self, pid: int) -> int:
        if sys.platform == "linux":
            with suppress(PermissionError):
                return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
        os.kill(pid, 0)  # Another user's process matters only if it can be signalled.
        limit = _read(f"/proc/{pid}/limits").partition(b"Max file locks")[2].split()
        return int(limit[0]) if limit and limit[0].isdigit() else 0

    @contextmanager
    def marking(self, mark: int, env: dict[str, str]) -> Generator[dict[str, str]]:
        own = resource.getrlimit(_RLIMIT_LOCKS)
        resource.setrlimit(_RLIMIT_LOCKS, (mark, own[1]))
        try:
            yield env
        finally:
            resource.setrlimit(_RLIMIT_LOCKS, own)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def new_mark() -> int:
    return (1 << 45 | int.from_bytes(os.urandom(6)) >> 3) * PROBES_PER_MARK


def find_members(
    table: ProcessTable, trees: Collection[Tree], runner: int | None = None
) -> dict[Tree, set[int]]:
    """The live processes of all these trees, from one pass over the machine's.

    The runner is never one, though it bears a task's mark while it starts that task.
    """
    by_mark = {tree.mark: tree for tree in trees if tree.mark}
    by_session = {tree.session: tree for tree in trees if tree.session}
    members = {tree: set[int]() for tree in trees}
    seen = {0, os.getpid(), runner}
    # A process can fork and exit between being listed and being looked at, so list again.
    for _ in range(_RESCANS):
        fresh = set(table.pids()) - seen
        if not fresh:
            break
        seen |= fresh
        for pid in fresh:
            try:
                mark = table.mark_of(pid)
                tree = (
                    by_mark.get(mark)
                    or by_mark.get(mark - mark % PROBES_PER_MARK)
                    or by_session.get(os.getsid(pid))
                )
            except OSError:
                continue
            if tree:
                _add_with_descendants(table, pid, members[tree])
    return members


def _add_with_descendants(table: ProcessTable, root: int, found: set[int]) -> None:
    waiting = [root]
    while waiting:
        pid = waiting.pop()
        if pid not in found and table.birth(pid):
            found.add(pid)
            waiting.extend(table.children(pid))


def signal_tree(tree: Tree, members: Iterable[int], number: int) -> None:
    """Each member gets the signal once. The main group gets it whole, so no fork slips past."""
    if tree.session:
        with suppress(OSError):
            os.killpg(tree.session, number)
    for pid in members:
        with suppress(OSError):
            if os.getpgid(pid) != tree.session:
                os.kill(pid, number)


def in_session(pid: int, session: int | None) -> bool:
    try:
        return os.getsid(pid) == session
    except OSError:
        return False
