"""The simulation, through its command."""

import os
import subprocess
import sys

import pytest

from tests.simulation.planted_faults import PLANTED_FAULTS
from tests.support.paths import ROOT


def simulate(*arguments, hash_seed="0"):
    return subprocess.run(
        [sys.executable, "-m", "tests.simulation", "--jobs", "1", *arguments],
        cwd=ROOT,
        env=os.environ | {"PYTHONHASHSEED": hash_seed},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("first", ["0", "50", "100"])
def test_the_invariants_hold(first):
    ran = simulate("--first", first, "--seeds", "50")
    assert ran.stdout.startswith("0 of 50 seeds failed"), ran.stdout + ran.stderr


def test_a_rewound_region_that_catches_up_with_its_report_has_cleared_its_hook():
    assert simulate("--replay", "63386").stdout.endswith("seed 63386: passed\n")


def test_a_seed_gives_the_same_trace_every_time():
    first, second = (simulate("--replay", "1", hash_seed=each) for each in ("0", "77"))
    assert "the faults stop" in first.stdout, first.stderr
    assert first.stdout == second.stdout


@pytest.mark.parametrize("name", PLANTED_FAULTS)
def test_a_planted_fault_is_caught(name):
    """It stops at the first seed that catches it, so the range is wide and costs little."""
    ran = simulate("--plant", name, "--seeds", "1000")
    assert ran.returncode == 1
    assert f": {PLANTED_FAULTS[name][1]}: " in ran.stdout, ran.stdout + ran.stderr
