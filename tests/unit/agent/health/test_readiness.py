"""What a check's results mean, and when to probe next."""

from datetime import timedelta

import pytest

from covey.agent.health.readiness import (
    READY,
    Readiness,
    after_probe,
    after_readiness_probe,
    pause_before_probe,
)
from covey.schemas.manifest.models.check import Check, ReadinessCheck


def test_misses_count_only_after_the_start_period_or_a_pass():
    assert after_probe(Readiness(), Check(), "no", age=29).misses == 0
    assert after_probe(Readiness(), Check(), "no", age=32).misses == 1
    assert after_probe(READY, Check(), "no", age=1).misses == 1


def starting(check, took):
    """Yield the age after each probe of a program that does not come up."""
    readiness, age = Readiness(), 0
    while readiness.misses < check.failures:
        age += took
        readiness = after_probe(readiness, check, "no", age, took)
        yield age
        age += pause_before_probe(readiness, check, age, took)


def timings(interval, failures, start_period):
    interval, start_period = timedelta(seconds=interval), timedelta(seconds=start_period)
    return Check(interval=interval, failures=failures, start_period=start_period)


@pytest.mark.parametrize("took", [0.001, 0.1, 30])
@pytest.mark.parametrize(
    ("interval", "failures", "start_period"), [(30, 3, 0), (10, 5, 0), (30, 1, 0), (5, 3, 42)]
)
def test_a_program_has_as_long_to_come_up_as_under_docker(interval, failures, start_period, took):
    *_, failed_at = starting(timings(interval, failures, start_period), took)
    under_docker = start_period + failures * (interval + took)
    assert under_docker <= failed_at < under_docker * (1.1 if took < 1 else 2)


@pytest.mark.parametrize(("up_at", "within"), [(0.1, 0.05), (1, 0.13), (5, 0.3), (60, 1)])
def test_it_is_seen_soon_after_it_comes_up(up_at, within):
    seen_at = next(age for age in starting(timings(30, 3, 0), 0.001) if age >= up_at)
    assert seen_at - up_at < within


def test_costly_probes_take_up_half_of_the_time_at_most():
    assert sum(age <= 3 for age in starting(timings(30, 3, 0), 0.3)) == 5


def test_readiness_tolerates_fewer_misses_than_failures_and_then_settles():
    check, states = ReadinessCheck(failures=3), [READY]
    for _ in range(4):
        states.append(after_readiness_probe(states[-1], check, "no"))
    assert [each.ready for each in states] == [True, True, True, False, False]
    assert states[-1] == states[-2]
    assert after_readiness_probe(states[-1], check, None) == READY
