"""The machine's processes, and the inherited mark that tells which task each belongs to."""

import os
import resource
import sys
from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager, contextmanager, suppress
from signal import SIGINT
from typing import NamedTuple, Protocol

COMMANDS_PER_MARK = 1 << 16
"""A mark's low bits number the task's checks and attached commands. They are 0 for the task."""

_RLIMIT_LOCKS = 10
_SHELLS = frozenset({"sh", "ash", "dash", "bash", "ksh", "mksh", "zsh"})


class Member(NamedTuple):
    """The facts that decide when a process gets its task's stop signal."""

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
        """Return an id that differs after a reboot."""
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
        # A script has a name of its own, and the executable may be busybox, so check both.
        name = os.fsdecode(head.partition(b"(")[2])
        executable = os.path.basename(_link(f"/proc/{pid}/exe")).removesuffix(" (deleted)")
        member = Member(
            parent=int(fields[1]),
            program=name if executable in ("", "busybox") else executable,
            catches=bool(int(fields[31]) >> (signal - 1) & 1),
            reads_pipe=_link(f"/proc/{pid}/fd/0").startswith("pipe:"),
        )
        if signal == SIGINT and member.is_shell:  # A shell catches SIGINT even with no trap.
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
    return (1 << 45 | int.from_bytes(os.urandom(6)) >> 3) * COMMANDS_PER_MARK
