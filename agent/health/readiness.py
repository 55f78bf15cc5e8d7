"""What a check's results mean, and when to probe next. Ages are seconds since the task started."""

from dataclasses import replace

from covey.schemas.base import model
from covey.schemas.manifest.models.check import Check

_QUICKEST_PROBE = 0.025


@model
class Readiness:
    ready: bool = False
    passed: bool = False
    """The program has been ready at some time."""
    misses: int = 0
    """Consecutive failures that count towards the check's `failures`."""
    counted_at: float = 0
    reason: str = ""


READY = Readiness(ready=True, passed=True)


def after_probe(before: Readiness, check: Check, miss: str | None, age: float) -> Readiness:
    if miss is None:
        return READY
    if not before.passed:
        # Early probes come fast, but must not use up `failures` faster than `interval` would.
        too_soon = before.misses and age - before.counted_at < check.interval.total_seconds()
        if too_soon or age < check.start_period.total_seconds():
            return replace(before, reason=f"waiting for its check: {miss}")
    return Readiness(
        passed=before.passed,
        misses=before.misses + 1,
        counted_at=age,
        reason=f"check failed: {miss}",
    )


def pause_before_probe(readiness: Readiness, check: Check, age: float) -> float:
    """Until the first pass, a task waits at most a quarter of its age to be seen ready."""
    interval = check.interval.total_seconds()
    return interval if readiness.passed else min(interval, max(_QUICKEST_PROBE, age / 4))
