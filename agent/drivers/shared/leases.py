"""The leases of `fence` tasks, in a file that the agent writes and both it and the runner enforce.

A file, unlike a message, is there for whichever of the two wakes up or starts afresh.
"""

import sys
import time

LEASE_POLL = 0.1
"""Timers stand still during a suspend, so none that guards a lease is longer than this."""

# On macOS it is CLOCK_MONOTONIC that counts sleep, and `time.monotonic` that does not.
_CLOCK = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC


def lease_clock() -> float:
    """Seconds that count suspend, and are the same for every process until a reboot."""
    return time.clock_gettime(_CLOCK)
