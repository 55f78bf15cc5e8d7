"""Starting the runner's child processes, and collecting their exit statuses."""

import errno
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from functools import partial

from .loop import Callback, Loop, guarded
from .processes import ProcessTable

OnExit = Callable[[int], None]


class Children:
    def __init__(self, loop: Loop, table: ProcessTable, on_any_exit: Callback) -> None:
        self._table = table
        self._on_any_exit = on_any_exit
        self._living: dict[int, tuple[subprocess.Popen[bytes], OnExit]] = {}
        loop.on_signal(signal.SIGCHLD, self.reap)

    def spawn(
        self,
        command: Sequence[str],
        env: dict[str, str],
        cwd: str,
        *,
        mark: int,
        stdout: int,
        stderr: int,
        on_exit: OnExit,
    ) -> int:
        """Start a session's leader. The two descriptors are closed, whatever happens."""
        try:
            with self._table.marking(mark, env) as marked:
                child = subprocess.Popen(
                    command,
                    env=marked,
                    cwd=cwd,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
        finally:
            for fd in {stdout, stderr}:
                os.close(fd)
        self._living[child.pid] = child, on_exit
        return child.pid

    def reap(self) -> None:
        """Collect every child that has ended, the adopted ones too."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid in self._living:
                child, on_exit = self._living.pop(pid)
                child.returncode = os.waitstatus_to_exitcode(status)
                guarded(partial(on_exit, child.returncode))
            self._on_any_exit()


def why_unstartable(error: Exception, command: Sequence[str]) -> str:
    program = command[0] if command else ""
    if not isinstance(error, OSError):
        return f"cannot run {program}: {error}"
    if error.filename not in (None, program):
        return f"cannot use {error.filename}: {error.strerror}"
    if error.errno != errno.ENOENT:
        return f"cannot run {program}: {(error.strerror or str(error)).lower()}"
    if os.path.isabs(program) and os.path.exists(program):
        return f"cannot run {program}: its interpreter was not found"
    return f"command not found: {program}"
