"""Starts the runner's child processes, and collects their exit statuses."""

import errno
import fcntl
import os
import signal
import subprocess
import termios
from collections.abc import Callable, Sequence
from functools import partial

from covey.agent.drivers.process.runner.children.terminator import Terminator
from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.process.runner.isolation.environment import ProcessEnv
from covey.agent.drivers.process.runner.isolation.resolver import with_resolver
from covey.agent.drivers.process.runner.isolation.users import SetupError
from covey.agent.drivers.process.runner.loop import Loop, guarded
from covey.agent.drivers.shared.system import process_table

OnExit = Callable[[int], None]

_LONGEST_MESSAGE = 2048
_NODE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.EMFILE, errno.ENFILE)


class Children:
    def __init__(
        self, loop: Loop, files: RunnerFiles, on_any_exit: Callable[[int, int], None]
    ) -> None:
        """`on_any_exit` gets a pid and its status."""
        self.loop, self.terminator = loop, Terminator(loop.call_at, files)
        self._on_any_exit = on_any_exit
        self._living: dict[int, tuple[subprocess.Popen[bytes], OnExit]] = {}
        loop.on_signal(signal.SIGCHLD, self.reap)

    def spawn(
        self,
        command: Sequence[str],
        process_env: ProcessEnv,
        mark: int,
        streams: Sequence[int],
        on_exit: OnExit,
    ) -> tuple[int, str]:
        """Start a session's leader, and return its pid and any warning.

        `streams` are its stdin, stdout and stderr. They are closed here, whatever happens.
        """
        stdin, stdout, stderr = streams
        if terminal := os.isatty(stdin):
            process_env = process_env._replace(env={"TERM": "xterm"} | process_env.env)
        try:
            with process_table().marking(mark, process_env.env) as marked:
                start = partial(
                    subprocess.Popen[bytes],
                    command,
                    env=marked,
                    cwd=process_env.cwd if process_env.plain else None,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
                if process_env.resolv_conf:
                    start = partial(with_resolver, process_env.resolv_conf, start)
                # Running code in the child costs a whole fork, so a plain task runs none.
                if terminal or not process_env.plain:
                    child, warning = _start_within(start, process_env, terminal=terminal)
                else:
                    child, warning = start(), ""
        finally:
            for fd in set(streams) - {subprocess.DEVNULL}:
                os.close(fd)
        self._living[child.pid] = child, on_exit
        return child.pid, warning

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
            self._on_any_exit(pid, os.waitstatus_to_exitcode(status))


def _start_within(
    start: Callable[..., subprocess.Popen[bytes]], process_env: ProcessEnv, *, terminal: bool
) -> tuple[subprocess.Popen[bytes], str]:
    """Start a child that sets itself up. Its error comes by a pipe, as `subprocess` drops it."""
    read_end, write_end = os.pipe()

    def enter() -> None:
        text = ""
        try:
            if terminal:
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            text = "; ".join(process_env.enter())
        except Exception as error:
            known = isinstance(error, SetupError)
            text = str(error) if known else f"cannot set up the process: {error}"
            raise
        finally:
            os.write(write_end, text.encode(errors="replace")[:_LONGEST_MESSAGE] + b"\n")

    def received() -> str:
        try:
            return os.read(read_end, _LONGEST_MESSAGE).decode(errors="replace").strip()
        except BlockingIOError:
            return ""

    try:
        os.set_blocking(read_end, False)
        return start(preexec_fn=enter), received()
    except subprocess.SubprocessError as error:
        raise SetupError(received() or str(error)) from None
    finally:
        os.close(read_end)
        os.close(write_end)


def is_node_fault(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in _NODE_FAULTS


def why_unstartable(error: Exception, command: Sequence[str]) -> str:
    program = command[0] if command else ""
    if isinstance(error, SetupError):
        return str(error)
    if not isinstance(error, OSError):
        return f"cannot run {program}: {error}"
    if is_node_fault(error):
        return f"the node cannot start it: {error.strerror}"
    if error.filename not in (None, program):
        return f"cannot use {error.filename}: {error.strerror}"
    if error.errno != errno.ENOENT:
        return f"cannot run {program}: {(error.strerror or str(error)).lower()}"
    if os.path.isabs(program) and os.path.exists(program):
        return f"cannot run {program}: its interpreter was not found"
    return f"command not found: {program}"
