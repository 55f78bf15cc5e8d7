"""The limits on a program's log and CPU, which are the same under either driver."""

SEGMENT_BYTES = 2 * 1024 * 1024
SEGMENTS_KEPT = 5

CPU_PERIOD = 100_000
_LEAST_CPU_QUOTA = 1000


def cpu_quota(cores: float) -> int:
    """Return the microseconds that a program may run in each `CPU_PERIOD`."""
    return max(round(cores * CPU_PERIOD), _LEAST_CPU_QUOTA)
