"""The whole machinery, on one fault of each kind."""

from contextlib import closing

import pytest

from tests.chaos.checks import objects_in
from tests.chaos.report import report
from tests.chaos.rig import Rig
from tests.chaos.run import run, task_processes
from tests.chaos.schedule import Fault, Timing
from tests.support.cluster.dev import show_logs_on_failure

# Nothing here comes near these, however slow the machine.
_RELAXED = Timing(lease=6, node_timeout=60, fence=120)
_FAULTS = [
    Fault(0, 0.3, "freeze", "redis"),
    Fault(0.2, 0.3, "kill", "api"),
    Fault(0.4, 0.3, "stall", "all", peers=("redis", "nats")),
    Fault(0.6, 0.3, "sever", "link", "exposed-1", ("nats",)),
    Fault(0.8, 0.3, "kill", "agent", "exposed-2"),
    Fault(1, 0, "kill", "runner", "exposed-3"),
]


@pytest.mark.timeout(600)
def test_a_short_run_finds_nothing_wrong_and_leaves_nothing_behind(request, tmp_path):
    with closing(Rig(tmp_path / "chaos", _RELAXED, ("all",))) as rig:
        show_logs_on_failure(request, rig)
        outcome = run(rig, _FAULTS, _RELAXED)
    assert not outcome.problems, report(outcome, _RELAXED)
    assert report(outcome, _RELAXED).startswith("6 faults in ")
    assert not task_processes(rig)
    tasks = objects_in(outcome.events, "task")
    orphans = [task for task in tasks if task["status"]["state"] == "orphaned"]
    assert "exposed-3" in {task["placement"]["node"] for task in orphans}, "no runner was killed"
