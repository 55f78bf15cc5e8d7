"""The runner process. `control` starts it, holding the lock and the socket that it hands over."""

import os
import resource
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.process.runner.loop import Loop, catch
from covey.agent.drivers.process.runner.server import Server
from covey.agent.drivers.shared.system import identify
from covey.common.files import rewrite_file

_OPEN_FILES = (65536, 10240)
_PR_SET_CHILD_SUBREAPER = 36
_LOCK_CHECK_INTERVAL = 5
_PID_RETRY = 1


def main(mode: str, directory: str, lock: int, listener: int) -> None:
    files, loop = RunnerFiles(Path(directory)), Loop()
    os.chdir("/")
    _reset_signals()
    _set_file_limit()
    _adopt_orphans()
    tasks = Server(files, loop, socket.socket(fileno=listener)).tasks
    loop.on_signal(signal.SIGTERM, tasks.close)
    identity = identify(os.getpid())

    def write_pid() -> None:
        try:
            rewrite_file(files.pid, identity)
        except OSError:  # The disk is full, and the agent needs a runner all the same.
            loop.call_at(time.monotonic() + _PID_RETRY, write_pid)

    write_pid()
    tasks.end_inherited("stopped" if mode == "stop" else "orphaned")

    def close_if_abandoned() -> None:
        # With the directory deleted, no agent could ever reach these tasks again.
        if os.fstat(lock).st_nlink == 0:
            tasks.close()
        else:
            loop.call_at(time.monotonic() + _LOCK_CHECK_INTERVAL, close_if_abandoned)

    close_if_abandoned()
    if mode == "stop":
        tasks.close()
    loop.run_until(tasks.closed)


def _reset_signals() -> None:
    """Unblock and catch signals, since a child inherits blocked and ignored ones but no handler."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    ignored = [n for n in signal.valid_signals() if signal.getsignal(n) == signal.SIG_IGN]
    for number in (*ignored, signal.SIGHUP, signal.SIGINT):
        catch(number)


def _set_file_limit() -> None:
    """Set the open-file limit that tasks inherit, to the same value whatever the agent's is.

    Some programs close every possible descriptor, or allocate for each, and a billion stalls them.
    macOS may refuse less than its hard limit says.
    """
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _OPEN_FILES:
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            return


def _adopt_orphans() -> None:
    """Be told when a task's daemonized children end, and reap them where init would not."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
