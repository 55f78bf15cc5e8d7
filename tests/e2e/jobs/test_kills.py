"""With `retries: 0`, nothing starts twice, whichever process is killed at whichever step."""

import os
import random
from collections import Counter
from contextlib import closing

import psutil
import pytest

from tests.support.cluster.runs import (
    EARLY_STEPS,
    KINDS,
    Gate,
    define_jobs,
    fired_ago,
    hold_at_early_steps,
    is_placed,
)
from tests.support.cluster.split import APART, NODES
from tests.support.cluster.workloads import on
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("split")

VICTIMS = (*APART, "api", "node-1")
STEPS = (*EARLY_STEPS, "sent", "starting", "running", "exited")


def has_exited(work):
    return not psutil.pid_exists(int(work.starts()[0][2]))


@pytest.mark.parametrize("victim", VICTIMS)
def test_a_run_at_each_step_starts_once_and_succeeds(split, new_work, tmp_path, victim):
    """One kill finds a manual run, a firing and a hook at each of the steps."""
    with closing(Gate(tmp_path / "init")) as init:

        def work_at(step, kind):
            script = (
                f"echo >> {tmp_path}/init-{kind}; {init.script}" if step == "starting" else None
            )
            return new_work(split, f"{kind}-{step}", kind, init=script, placement=on("node-1"))

        at = {step: [work_at(step, kind) for kind in KINDS] for step in STEPS}
        everything = [work for works in at.values() for work in works]
        define_jobs(split, everything)
        for work in at["starting"] + at["running"] + at["exited"]:
            work.ask()
        for work in at["running"] + at["exited"]:
            work.wait_for("running")
            eventually(work.starts)
        eventually(lambda: len(list(tmp_path.glob("init-*"))) == len(KINDS), 60)

        split.suspend("node-1")
        for work in at["exited"]:
            work.gate.open()
        eventually(lambda: all(map(has_exited, at["exited"])))
        for work in at["sent"]:
            work.ask()
        eventually(lambda: all(map(is_placed, at["sent"])), 60)
        hold_at_early_steps(split, at)

        split.crash(victim)
        split.revive()
        for work in everything:
            if work not in at["running"]:
                work.gate.open()
        for work in at["asked"]:  # By then the victim's successor has done its part.
            work.wait_for("succeeded")
        for work in at["running"]:
            assert not has_exited(work)
            work.gate.open()
    for work in everything:
        work.wait_for("succeeded")
        if work.kind == "hook":
            split.wait_healthy(work.name)
    assert [work for work in everything if len(work.starts()) != 1] == []
    # A service's own task runs the step too, after its hook.
    inits = {kind: (tmp_path / f"init-{kind}").read_text().count("\n") for kind in KINDS}
    assert inits == {"manual": 1, "firing": 1, "hook": 2}


def test_kills_between_the_steps_start_no_slot_twice(split, new_work):
    """Short slots stream through the cluster, so each kill lands in the middle of something.

    TEST_KILL_ROUNDS=N kills each process N times.
    """
    victims = [*APART[2:], *NODES] * int(os.environ.get("TEST_KILL_ROUNDS", 1))
    random.Random(len(victims)).shuffle(victims)
    count = 20 * (len(victims) + 1)
    work = new_work(split, "stream", count=count, parallelism=4)
    work.gate.open()
    work.start()
    for number, victim in enumerate(victims, 1):
        eventually(lambda number=number: len(work.starts()) >= 20 * number - 10, 60)
        split.crash(victim)
        split.revive(victim)
    eventually(lambda: work.runs()[0]["status"]["finishedAt"], 120)

    [run] = work.runs()
    status, starts = run["status"], Counter(slot for slot, _, _ in work.starts())
    assert set(starts.values()) == {1}
    # An agent that dies between its receipt and the start cannot tell whether the start came.
    assert status["succeeded"] + status["unknown"] == count, status
    assert status["succeeded"] <= len(starts)
    assert status["unknown"] <= 4 * sum(victim in NODES for victim in victims)


def test_a_change_of_leaders_during_a_run_allows_no_overlap(split, new_work):
    work = new_work(split, "report", "firing", schedule=fired_ago(20)).start()
    split.crash("cron", "job-orchestrator")
    work.define(schedule=fired_ago(10))
    work.ask()
    split.revive()
    work.wait_for("running", "skipped")
    manual = split.covey("run", "report", check=False)
    assert (manual.returncode, "had not ended" in manual.stderr) == (3, True)
    work.gate.open()
    work.wait_for("succeeded", "skipped", "skipped")
    assert len(work.starts()) == 1
    eventually(lambda: split.covey("status", check=False).returncode == 0)
