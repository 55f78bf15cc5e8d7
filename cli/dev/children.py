"""The processes that `covey dev` starts: their logs, their restarts, and their end."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from covey.agent.drivers.shared.system import process_table
from covey.cli.output.text import indented
from covey.schemas import CoveyError

_FIRST_DELAY, _LONGEST_DELAY, _STABLE_AFTER = 0.25, 8.0, 10.0
_GRACE = 10.0
_LARGEST_LOG = 20 * 2**20
_LAST_LINES = 12


class ProcessId(NamedTuple):
    """Identifies one process for good, whereas a pid alone can be reused."""

    pid: int
    birth: str | None
    boot: str

    @classmethod
    def of(cls, pid: int) -> Self:
        return cls(pid, process_table().birth(pid), process_table().boot())

    def alive(self) -> bool:
        return self.birth is not None and self == ProcessId.of(self.pid)

    def send(self, number: int) -> None:
        if self.alive():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def end_processes(processes: Iterable[ProcessId]) -> None:
    """Send SIGTERM, also to suspended ones, and kill any that remain after the grace period."""
    left = list(processes)
    for process in left:
        process.send(signal.SIGTERM)
        process.send(signal.SIGCONT)
    deadline = time.monotonic() + _GRACE
    while left := [process for process in left if process.alive()]:
        if time.monotonic() > deadline:
            for process in left:
                process.send(signal.SIGKILL)
        time.sleep(0.02)


def restart_delay(previous: float, lived: float) -> float:
    """It doubles while a child keeps dying, and starts over after a stable run."""
    if lived >= _STABLE_AFTER:
        return _FIRST_DELAY
    return min(max(2 * previous, _FIRST_DELAY), _LONGEST_DELAY)


@dataclass
class Child:
    name: str
    command: Sequence[str]
    environment: Mapping[str, str]
    directory: Path
    log: Path
    telemetry: str | None = None
    """The URL under which it serves /metrics and /readyz."""
    region: str | None = None
    """Set only if the cluster has several regions."""

    def __post_init__(self) -> None:
        self.id: ProcessId | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._started = self._delay = 0.0
        self._due: float | None = None
        self._log_start = 0

    @property
    def title(self) -> str:
        return f"{self.name} of {self.region}" if self.region else self.name

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        self._process, self._due, self._started = None, None, time.monotonic()
        try:
            self.log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self.log.open("ab") as log:
                self._log_start = log.tell()
                self._process = subprocess.Popen(
                    self.command,
                    env=self.environment,
                    cwd=self.directory,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    # Out of reach of the terminal's Ctrl-C, so that children stop in order.
                    start_new_session=True,
                )
        except OSError as error:
            raise CoveyError(f"cannot start {self.title}: {error}") from error
        self.id = ProcessId.of(self._process.pid)

    def keep_running(self) -> str | None:
        """Call often. Returns a message for the user, if there is one."""
        now = time.monotonic()
        if self.running:
            self._rotate_log()
        elif self._due is None:
            self._delay = restart_delay(self._delay, lived=now - self._started)
            self._due = now + self._delay
            if self._process:
                return f"{self.exit_message()}\nRestarting {self.title} in {self._delay:g}s."
        elif now >= self._due:
            try:
                self.start()
            except CoveyError as error:
                return str(error)
        return None

    def exit_message(self) -> str:
        """How it ended, with its last lines of output if it failed."""
        code = self._process.returncode if self._process else 0
        if code < 0:
            return f"{self.title} was ended by signal {-code}."
        if code == 0:
            return f"{self.title} exited."
        return f"{self.title} exited with code {code}. {self.last_lines()}"

    def last_lines(self) -> str:
        text = b""
        with suppress(OSError), self.log.open("rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - 8192))
            text = log.read()
        lines = text.decode(errors="replace").splitlines()[-_LAST_LINES:] or ["(nothing)"]
        return f"The end of {self.log}:\n" + indented("\n".join(lines))

    def reap(self) -> None:
        if self._process:
            self._process.wait()

    def _rotate_log(self) -> None:
        with suppress(OSError):
            if self.log.stat().st_size > _LARGEST_LOG:
                shutil.copyfile(self.log, f"{self.log}.1")
                os.truncate(self.log, 0)
                self._log_start = 0


def stop_children(children: Sequence[Child]) -> None:
    end_processes(child.id for child in children if child.id)
    for child in children:
        child.reap()
