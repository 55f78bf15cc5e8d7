"""This machine's process table, and how the runner and the watchdog are started and found."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

from covey.agent.drivers.shared.process_table import LinuxTable, ProcessTable, new_mark


@cache
def process_table() -> ProcessTable:
    if sys.platform == "linux":
        table, mark = LinuxTable(), new_mark()
        with suppress(OSError, ValueError, OverflowError), table.marking(mark, {}):
            if table.mark_of(os.getpid()) == mark:
                return table
    from covey.agent.drivers.shared.portable_process_table import PortableTable

    return PortableTable()


def identify(pid: int) -> bytes:
    """Return a pid file's text, which tells the process from any later one with the same pid."""
    table = process_table()
    return f"{pid} {table.birth(pid)} {table.boot()}".encode()


def live_pid(pid_file: Path) -> int | None:
    """Return the pid in a pid file, if that process is still alive."""
    try:
        number, birth, boot = pid_file.read_text().split()
        pid = int(number)
    except (OSError, ValueError):
        return None
    table = process_table()
    return pid if (table.birth(pid), table.boot()) == (birth, boot) else None


def start_daemon(
    arguments: Sequence[str], log: IO[bytes], stdin: int, pass_fds: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    """Start a Python that outlives this process. Until then, a thread waits to reap it."""
    # It gets only what Python needs to start, since the agent's environment can hold credentials.
    env = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_"))}
    process = subprocess.Popen(
        [sys.executable, "-P", *arguments],
        env=env | {"HOME": os.path.expanduser("~")},  # Python finds a user's own packages by it.
        stdin=stdin,
        stdout=log,
        stderr=log,
        pass_fds=pass_fds,
        start_new_session=True,
    )
    threading.Thread(target=process.wait, name="reap-daemon", daemon=True).start()
    return process
