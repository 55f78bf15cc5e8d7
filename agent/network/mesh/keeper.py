"""Starts the mesh's daemons. As a program, it does that for an agent that is itself in a container.

What such an agent starts would end with it, so the keeper has a container of its own, which shares
/run/covey and the node's pids with the agent's: `python -m covey.agent.network.mesh.keeper`.
"""

import fcntl
import json
import os
import resource
import signal
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from covey.agent.drivers.shared.files import try_lock
from covey.agent.drivers.shared.system import identify, live_pid, process_table
from covey.common.files import replace_file

RUN = Path("/run/covey")
"""Unlike the agent's directory, a daemon that has given up root can read it."""

_POLL = 0.2
_IDLE = 3
_RESTART_DELAY = 1
_LOG_TRIMMED_AT = 256 << 10
_LOG_LIMIT = 4 << 20
_ON_CUE = ("/bin/sh", "-c", 'read _ && exec "$@" </dev/null', "sh")
"""Becomes its arguments once it reads a line, and exits if none comes."""


class DaemonFiles:
    """What is wanted of one daemon, which process it is, and what it has printed."""

    def __init__(self, run: Path, name: str) -> None:
        self.order, self.pid, self.log = (run / f"{name}.{end}" for end in ("json", "pid", "log"))

    def read_order(self) -> dict[str, Any] | None:
        """None if there is none, or only one from an earlier boot."""
        with suppress(OSError, ValueError):
            if (order := json.loads(self.order.read_bytes()))["boot"] == process_table().boot():
                return order
        return None

    def launch(self) -> None:
        """Start it as its order says, unless it is running."""
        with self._locked():
            if (order := self.read_order()) and not live_pid(self.pid):
                self._kill_orphans()
                os.truncate(self.log, 0)
                self._spawn(order["command"], order["env"])

    def withdraw(self) -> None:
        """From now on, no keeper starts it."""
        if self.order.exists():
            with self._locked():
                if not live_pid(self.pid):
                    self._kill_orphans()
                self.order.unlink(missing_ok=True)

    def _open_log(self) -> BinaryIO:
        # Any user who could open it could hold the lock, and so stall the agent.
        return open(os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab")

    @contextmanager
    def _locked(self) -> Generator[None]:
        with self._open_log() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _spawn(self, command: list[str], env: dict[str, str]) -> None:
        """If the caller is killed meanwhile, neither the lock nor an unrecorded daemon is left."""
        with self._open_log() as log:  # A copy of the lock's descriptor would keep the lock.
            process = subprocess.Popen(
                [*_ON_CUE, *command],
                bufsize=0,
                env=env,
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
                restore_signals=False,  # Python ignores SIGXFSZ, so a full log only loses lines.
            )
        with suppress(OSError):
            if sys.platform == "linux":
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (_LOG_LIMIT, _LOG_LIMIT))
        assert process.stdin
        try:
            with process.stdin as cue:
                replace_file(self.pid, identify(process.pid))
                cue.write(b"\n")
        finally:
            threading.Thread(target=process.wait, name="reap-daemon", daemon=True).start()

    def _kill_orphans(self) -> None:
        """A dead daemon's children hold its sockets. They have its session and its command."""
        with suppress(OSError, ValueError):
            session = int(self.pid.read_text().partition(" ")[0])
            command = "\0".join((*json.loads(self.order.read_bytes())["command"], ""))
            for pid in process_table().pids():
                with suppress(OSError):
                    if os.getsid(pid) == session and _command_of(pid) == command:
                        os.kill(pid, signal.SIGKILL)

    def trim_log(self) -> None:
        with suppress(OSError):
            if self.log.stat().st_size > _LOG_TRIMMED_AT:
                os.truncate(self.log, 0)


def make_public_directory(path: Path) -> None:
    """Any user can read it, whatever the umask."""
    path.mkdir(exist_ok=True)
    path.chmod(0o755)


def _command_of(pid: int) -> str:
    return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes())


def keeper_stands(run: Path) -> bool:
    with suppress(FileNotFoundError), (run / "keeper.lock").open() as lock:
        return not try_lock(lock)
    return False


def has_keeper(run: Path) -> bool:
    """A directory that is mounted is shared with a keeper, though that may have yet to start."""
    return os.path.ismount(run) or keeper_stands(run)


def wanted(run: Path) -> list[DaemonFiles]:
    ordered = (DaemonFiles(run, order.stem) for order in run.glob("*.json"))
    return [files for files in ordered if files.read_order()]


def _is_due(files: DaemonFiles) -> bool:
    """It has yet to be started, or it has died and is of use without an agent to set it up."""
    if not files.pid.exists():
        return True
    if live_pid(files.pid) or abs(time.time() - files.pid.stat().st_mtime) < _RESTART_DELAY:
        return False
    return bool((order := files.read_order()) and order["revive"])


def _make_tun() -> None:
    """For wireguard-go. A container that is given the device cannot start where there is none."""
    with suppress(OSError):
        os.makedirs("/dev/net", exist_ok=True)
        os.mknod("/dev/net/tun", stat.S_IFCHR | 0o600, os.makedev(10, 200))


def keep(run: Path, *, until_idle: bool) -> None:
    make_public_directory(run)
    lock = os.open(run / "keeper.lock", os.O_RDONLY | os.O_CREAT, 0o600)
    fcntl.flock(lock, fcntl.LOCK_SH)
    said, needed = "", time.monotonic()
    while not until_idle or time.monotonic() - needed < _IDLE:
        for files in wanted(run):
            needed = time.monotonic()
            files.trim_log()
            try:
                if _is_due(files):
                    files.launch()
            except OSError as error:
                if said != (said := f"cannot start {files.order.stem}: {error}"):
                    print(said, file=sys.stderr)
        time.sleep(_POLL)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda _number, _frame: sys.exit())
    _make_tun()
    keep(RUN, until_idle="--until-idle" in sys.argv)
