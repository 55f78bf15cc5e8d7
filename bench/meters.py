"""Ways of measuring that are the same for Covey and its peers."""

import os
import re
import resource
import select
import statistics
import subprocess
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from bench.figures import Figure, Rows, amount, median_of

SLEEP = ["sleep", "3600"]
SHORT, SHORT_MEMORY_MB = ["true"], 10
"""A short task, and what it reserves: the least that Nomad allows."""


class Usage:
    """What some named processes have used since this was made."""

    def __init__(self, pids: Mapping[str, int]) -> None:
        self._processes = {name: psutil.Process(pid) for name, pid in pids.items()}
        self._before = {name: _cpu_seconds(each) for name, each in self._processes.items()}

    def cpu_seconds(self) -> dict[str, float]:
        return {
            name: _cpu_seconds(process) - self._before[name]
            for name, process in self._processes.items()
            if process.is_running()
        }

    def table(self) -> str:
        cpu = self.cpu_seconds()
        lines = [f"{'':24} {'CPU':>8} {'peak RSS':>12}"]
        for name, process in self._processes.items():
            if name in cpu:
                lines.append(f"{name:24} {cpu[name]:6.1f} s {amount(_peak(process), 'bytes'):>12}")
            else:
                lines.append(f"{name:24} died")
        return "".join(f"\n      {line}" for line in lines)


def _cpu_seconds(process: psutil.Process) -> float:
    """With its finished children, such as those in which Redis rewrites its log."""
    return sum(process.cpu_times()[:4])


def _peak(process: psutil.Process) -> int:
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            return int(found[1]) * 1024
    return process.memory_info().rss


def own_memory(processes: Iterable[psutil.Process]) -> tuple[int, int]:
    """The PSS of all but the workloads, and how many workloads there are."""
    total = workloads = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.name() == SLEEP[0]:
                workloads += 1
            else:
                total += process.memory_full_info().pss
    return total, workloads


@contextmanager
def announcing_command(
    folder: Path, then: list[str] = SLEEP
) -> Generator[tuple[list[str], Callable[[], None]]]:
    """A command whose shell writes to a pipe, and a function that waits for one to do so."""
    fifo = folder / "started"
    os.mkfifo(fifo)
    pipe = os.open(fifo, os.O_RDWR)

    def wait_for_start() -> None:
        if not select.select([pipe], [], [], 90)[0]:
            raise TimeoutError("the task did not start")
        os.read(pipe, 1)

    try:
        yield ["sh", "-c", f'echo > "$0"; exec {" ".join(then)}', str(fifo)], wait_for_start
    finally:
        os.close(pipe)


def status_command(who: str, command: list[str], env: Mapping[str, str], samples: int) -> Figure:
    """From starting the command until it has exited."""
    seconds: list[float] = []
    cpu: list[float] = []
    for _ in range(samples + 1):  # The first only warms up.
        used, began = _children_cpu(), time.perf_counter()
        subprocess.run(command, env=env, check=True, capture_output=True)
        seconds.append(time.perf_counter() - began)
        cpu.append(_children_cpu() - used)
    return median_of(Rows.status, seconds[1:], who, f"{amount(statistics.median(cpu[1:]))} of CPU")


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
