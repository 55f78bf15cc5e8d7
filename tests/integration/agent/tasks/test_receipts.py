"""A run's task starts at most once, and its node can say how it ended, whatever else is lost."""

import os
import shutil
from dataclasses import replace
from datetime import timedelta

import pytest

from covey.agent.drivers.process.runner.control import stop_runner
from covey.agent.drivers.shared.system import process_table
from covey.agent.tasks.ledger import Ledger
from covey.schemas import ServiceSpec, TaskState
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.objects.task import Cause
from tests.support.agent.node import FOREVER, POLITE, POLITE_STOP, sh
from tests.support.agent.runs import of_a_run
from tests.support.waiting import until

WITH_SECRET = {"secrets": [{"name": "token", "env": "TOKEN"}]}


def stored(node):
    ledger = Ledger(node.directory)
    ledger.load()
    return {each.assignment.uid: each for each in ledger.receipts.newest_first()}


def recover(node, uid):
    """Assign the task as a dispatcher does that knows only its receipt."""
    [assignment] = (r.assignment for r in node.supervisor.receipts() if r.assignment.uid == uid)
    attempt = replace(assignment.ticket.attempt, recovered=True)
    again = replace(assignment, ticket=replace(assignment.ticket, attempt=attempt))
    node.supervisor.assign(again, ServiceSpec(task=TaskTemplate()))
    return again


async def cut_power(node, keep_records):
    """Only what was synced is left, and perhaps each record's first state."""
    await node.stop()
    stop_runner(node.directory)
    shutil.rmtree(node.directory / "runner", ignore_errors=True)
    for record in (node.directory / "records").iterdir():
        first = record.read_text().splitlines()[0]
        record.write_text(first.replace(process_table().boot(), "an earlier boot"))
        if not keep_records:
            record.unlink()
    await node.start()


async def test_a_batch_of_starts_waits_for_one_sync(node, monkeypatch):
    node.assign("first", sh(FOREVER), **of_a_run())
    await node.ready("first")
    synced, real = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (synced.append(file), real(file)))
    for slot in range(20):
        script = f"grep -c ' t{slot} ' ../../receipts > found; {FOREVER}"
        node.assign(f"t{slot}", sh(script), slot=slot, **of_a_run())
    assert [await node.written(f"t{slot}", "found") for slot in range(20)] == [["1"]] * 20
    assert len(synced) == 1


async def test_a_freed_task_is_reported_as_it_ended_and_not_started_again(node, tmp_path):
    command = sh(f"echo >> {tmp_path}/starts; exit 3")
    node.assign("a", command, **of_a_run())
    final = await node.finished("a")
    node.supervisor.retain(frozenset())
    await until(lambda: node.report("a") is None)
    await node.restart()
    node.assign("a", command, **of_a_run())
    assert (node.report("a"), final.exit_code) == (final, 3)
    assert (tmp_path / "starts").read_text() == "\n"


@pytest.mark.parametrize("keep_records", [True, False])
async def test_after_a_power_cut_it_ends_as_its_receipt_says(node, keep_records):
    node.assign("done", sh("exit 3"), **of_a_run())
    node.assign("cut", sh(FOREVER), slot=2, **of_a_run())
    final, _ = await node.finished("done"), await node.ready("cut")
    await until(lambda: stored(node)["done"].final)
    await cut_power(node, keep_records)
    node.assign("done", sh("exit 3"), **of_a_run())
    node.assign("cut", sh(FOREVER), slot=2, **of_a_run())
    cut = node.report("cut")
    assert (node.report("done"), cut.state, cut.unstarted) == (final, TaskState.ORPHANED, False)
    await until(lambda: stored(node)["cut"].final == cut)


async def test_a_recovered_task_runs_on_is_reported_again_and_stops_as_it_asked(node):
    task = POLITE_STOP | WITH_SECRET
    node.assign("a", sh(POLITE), task=task, secrets={"secret/token": b"x"}, **of_a_run())
    await node.written("a", "pid")
    running = await node.ready("a")
    await node.restart()
    node.history.clear()
    again = recover(node, "a")
    assert node.history["a"] == [running]
    node.supervisor.assign(replace(again, run=False), ServiceSpec(task=TaskTemplate()))
    assert (await node.finished("a")).exit_code == 5


async def test_a_recovered_task_still_times_out(node):
    node.assign("a", sh(FOREVER), **of_a_run(timeout=timedelta(seconds=1)))
    await node.running("a")
    recover(node, "a")
    assert (await node.finished("a")).cause is Cause.TIMEOUT


async def test_a_recovered_task_that_lacks_its_secrets_fails_unstarted(node):
    node.assign("a", sh(FOREVER), task=WITH_SECRET, **of_a_run())
    await until(lambda: "a" in stored(node))
    await node.restart()
    recover(node, "a")
    final = await node.finished("a")
    assert (final.state, final.unstarted) == (TaskState.FAILED, True)
    assert "cannot get" in final.reason and "token" in final.reason
