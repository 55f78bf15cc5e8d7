"""Whether memory stays flat, in Redis and in the processes that are never killed."""

import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from statistics import median

import psutil

from tests.chaos.schedule import SHELTERED

MIB = 2**20
SHORTEST_RUN = 300
"""Redis keeps each commit's outcome for 120 s, so its memory rises for that long by design."""


@contextmanager
def sampling(rig):
    """Gives each name's (seconds, bytes), which grow until the block ends."""
    samples, stop, start = defaultdict(list), threading.Event(), time.monotonic()
    lasting = [member for name, member in rig.members.items() if name.endswith(".lasting")]
    lasting += [m for node in SHELTERED for m in (rig.members[f"agent.{node}"], rig.runners[node])]
    processes = {member.name: psutil.Process(member.pid) for member in lasting}

    def sample():
        while not stop.wait(2):
            now = time.monotonic() - start
            if used := rig.redis_memory():
                samples["redis"].append((now, used))
            for name, process in processes.items():
                with suppress(psutil.Error):
                    memory = process.memory_info()
                    samples[name].append((now, memory.rss - getattr(memory, "shared", 0)))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        stop.set()
        thread.join()


def levels(samples):
    """Each name's medians in the middle fifth of the run and the last. Empty for a short run."""
    end = max((series[-1][0] for series in samples.values()), default=0)
    if end < SHORTEST_RUN:
        return {}

    def level(series, fifth):
        return median([size for at, size in series if fifth - 1 < 5 * at / end <= fifth] or [0])

    return {name: (level(series, 3), level(series, 5)) for name, series in samples.items()}


def leaks(samples):
    return [
        f"{name} went from {middle / MIB:.1f} to {last / MIB:.1f} MiB"
        for name, (middle, last) in levels(samples).items()
        if not last or last - middle > max(MIB, 0.03 * middle)
    ]
