"""What a check's results mean, and when to probe next."""

from datetime import timedelta

from covey.agent.health.readiness import READY, Readiness, after_probe, pause_before_probe
from covey.schemas.manifest.models.check import Check


def test_misses_count_only_after_the_start_period_or_a_pass():
    assert after_probe(Readiness(), Check(), "no", age=29).misses == 0
    assert after_probe(Readiness(), Check(), "no", age=32).misses == 1
    assert after_probe(READY, Check(), "no", age=1).misses == 1


def test_quick_early_probes_use_up_failures_no_faster_than_the_interval():
    check, readiness, age = Check(start_period=timedelta()), Readiness(), 0
    while (readiness := after_probe(readiness, check, "no", age)).misses < check.failures:
        age += pause_before_probe(readiness, check, age)
    assert 6 <= age < 7
