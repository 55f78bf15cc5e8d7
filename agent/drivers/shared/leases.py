"""The leases of `fence` tasks, in a file that the agent writes and both it and the runner enforce.

A file, unlike a message, is there for whichever of the two wakes up or starts afresh.
"""

import json
import sys
import time

from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.process.runner.state import encode
from covey.common.files import read_steady, rewrite_file

LEASE_POLL = 0.1
"""Timers stand still during a suspend, so none that guards a lease is longer than this."""

# On macOS it is CLOCK_MONOTONIC that counts sleep, and `time.monotonic` that does not.
_CLOCK = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC


def lease_clock() -> float:
    """Seconds that count suspend, and are the same for every process until a reboot."""
    return time.clock_gettime(_CLOCK)


def read_leases(files: RunnerFiles, boot: str) -> dict[str, float]:
    """When each task's lease runs out, by uid. What cannot be read grants nothing."""
    try:
        return dict(json.loads(read_steady(files.leases))[boot])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def write_leases(files: RunnerFiles, boot: str, expiries: dict[str, float]) -> None:
    rewrite_file(files.leases, encode({boot: expiries}))


def claim_stop_signal(files: RunnerFiles, uid: str) -> bool:
    """False if it has been sent. Many programs take a second one as an order to quit at once."""
    try:
        (files.signalled / uid).touch(exist_ok=False)
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True
