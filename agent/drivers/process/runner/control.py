"""Starts, finds and stops the runner of an agent's directory."""

import os
import signal
import subprocess
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.process.runner.state import load_runs
from covey.agent.drivers.shared.files import try_lock
from covey.agent.drivers.shared.system import live_pid, start_daemon

_POLL = 0.01
_LARGEST_OWN_LOG = 1024 * 1024


def runner_pid(directory: Path) -> int | None:
    return live_pid(RunnerFiles(directory).pid)


def stop_runner(directory: Path) -> None:
    """Stop every task, each with its own signal and grace, and then the runner. It blocks.

    Tasks left by a runner that was killed are stopped too. Stop the agent first, or it will
    start another runner.
    """
    files = RunnerFiles(directory)
    while files.root.exists():
        stop_one_runner(files)
        files = files.successor


def stop_one_runner(files: RunnerFiles) -> None:
    signalled: int | None = None
    while files.lock.exists():
        pid = runner_pid(files.agent_directory)
        if pid is None:
            with _lock(files) as lock:
                if lock is not None:
                    _stop_leftovers(files, lock)
                    return
        elif pid != signalled:
            if signalled is not None:
                return  # An agent has started a new runner, which takes over whatever is left.
            signalled = pid
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
                os.kill(pid, signal.SIGCONT)
        time.sleep(_POLL)


def start_runner(files: RunnerFiles) -> subprocess.Popen[bytes] | None:
    """Start a runner unless there is one. Its socket takes connections as soon as this returns."""
    files.create()
    with _lock(files) as lock:
        return None if lock is None else _spawn(files, lock, "serve")


def _stop_leftovers(files: RunnerFiles, lock: int) -> None:
    if any(not run.gone for run in load_runs(files)) and _spawn(files, lock, "stop").wait():
        raise ChildProcessError(f"could not stop the tasks that were left; see {files.own_log}")


@contextmanager
def _lock(files: RunnerFiles) -> Generator[int | None]:
    """A runner inherits the lock, so it is held from before the runner's first instruction."""
    with files.lock.open("ab") as file:
        yield file.fileno() if try_lock(file) else None


def _spawn(
    files: RunnerFiles, lock: int, mode: Literal["serve", "stop"]
) -> subprocess.Popen[bytes]:
    with files.listen() as listener, files.own_log.open("ab") as log:
        if log.tell() > _LARGEST_OWN_LOG:
            log.truncate(0)
        handed = (lock, listener.fileno())
        python = ("-X", "utf8", "-m", __name__.rpartition(".")[0])
        arguments = (*python, mode, str(files.agent_directory), *map(str, handed))
        return start_daemon(arguments, log, subprocess.DEVNULL, handed)
