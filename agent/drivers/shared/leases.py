"""The clock and the file by which the agent, the runner and the watchdog enforce `fence` leases.

A file, unlike a message, is there for whichever of them wakes up or starts afresh.
"""

import json
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from covey.common.files import read_steady, rewrite_file

T = TypeVar("T")

LEASE_POLL = 0.1
"""Timers do not run during a suspend, so none that guards a lease is longer than this."""

# On macOS it is CLOCK_MONOTONIC that counts sleep, and `time.monotonic` that does not.
_CLOCK = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC


def lease_clock() -> float:
    """Return seconds that include suspend, and are the same for every process until a reboot."""
    return time.clock_gettime(_CLOCK)


def read_lease_file(path: Path, boot: str, parse: Callable[[Any], T]) -> dict[str, T] | None:
    """Return this boot's entries by uid, or None if the file cannot be read."""
    try:
        stored = json.loads(read_steady(path)).get(boot, {})
        return {uid: parse(entry) for uid, entry in stored.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return None


def write_lease_file(path: Path, boot: str, entries: Mapping[str, object]) -> None:
    rewrite_file(path, json.dumps({boot: entries}, separators=(",", ":")).encode())


def claim_stop_signal(marker: Path, note: str = "") -> bool:
    """Return False if the signal has been sent. Many programs quit at once on a second one."""
    try:
        if note:  # A link, unlike a file, appears together with its text.
            marker.symlink_to(note)
        else:
            marker.touch(exist_ok=False)
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True
