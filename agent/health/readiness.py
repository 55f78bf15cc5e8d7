"""What a check's results mean, and when to probe next. Ages are seconds since the task started."""

import math
from dataclasses import replace

from covey.schemas.base import model
from covey.schemas.manifest.models.check import Check

_QUICKEST_PROBE = 0.025
_LONGEST_REST = 1.0


@model
class Readiness:
    """What the results of one check add up to."""

    ready: bool = False
    passed: bool = False
    """The check has passed at some time."""
    misses: int = 0
    """Consecutive failures that count towards the check's `failures`."""
    counted_at: float = 0
    reason: str = ""


READY = Readiness(ready=True, passed=True)


def after_probe(
    before: Readiness, check: Check, miss: str | None, age: float, took: float = 0
) -> Readiness:
    """Take in a result of `check`. The probe ended at `age`, and lasted for `took`."""
    if miss is None:
        return READY
    if not before.passed:
        # Early probes come fast. As under Docker, one counts only after a whole interval's rest.
        rested_since = max(before.counted_at, check.start_period.total_seconds())
        if age - took < rested_since + check.interval.total_seconds():
            return replace(before, reason=f"waiting for its check: {miss}")
    return Readiness(
        passed=before.passed,
        misses=before.misses + 1,
        counted_at=age,
        reason=f"check failed: {miss}",
    )


def after_readiness_probe(before: Readiness, check: Check, miss: str | None) -> Readiness:
    """Take in a result of `readiness`. It may fail for days, so misses stop being counted."""
    if miss is None:
        return READY
    if not before.passed:
        return Readiness(reason=f"waiting for its readiness check: {miss}")
    if before.ready and before.misses + 1 < check.failures:
        return replace(before, misses=before.misses + 1)
    return Readiness(passed=True, reason=f"readiness check failed: {miss}")


def pause_before_probe(readiness: Readiness, check: Check, age: float, took: float = 0) -> float:
    """Until the first pass, probes come sooner: after 1/8 s at an age of 1 s, and 1 s at 64 s.

    A costly probe, such as a command in a container, is followed by a rest of its own length, so
    that it does not slow the start that it waits for.
    """
    interval = check.interval.total_seconds()
    if readiness.passed:
        return interval
    backoff = math.sqrt(max(age, 0)) / 8
    return min(interval, max(_QUICKEST_PROBE, backoff, min(took, _LONGEST_REST)))
