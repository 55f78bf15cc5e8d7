"""Runs that a rewind or a silent node puts in doubt. The simulation's checks apply throughout.

Time starts 20 seconds before a minute's firing.
"""

import pytest

from covey.bus.errors import Conflict
from covey.controllers.domain import nodes
from covey.controllers.domain.jobs import runs
from covey.schemas import Job, Metadata, Node, Run, ServiceVersion, Task, TaskState
from covey.schemas.api.jobs import RunRequest
from covey.schemas.objects.gc import Sweep
from covey.schemas.protocol import Report

EVERY_MINUTE = {"cron": "* * * * *"}


def place_before(region, matches):
    """How many entries of the log precede the first with such a record."""
    for place, entry in enumerate(region.store.log):
        if any(matches(kind, obj) for kind, _, obj, _ in entry.records):
            return place
    raise AssertionError("the log has no such record")


def before_a_run(region):
    return place_before(region, lambda kind, _: kind is Run)


def delete(node):
    return lambda view, *rest: nodes.remove_node(view.get(Node, node), *rest)


def starts(region):
    return region.checks.runs.starts


def states(region):
    return [run.status.state for run in region.runs()]


def test_a_receipt_outlasts_a_commit_that_is_refused(start_region, monkeypatch):
    region = start_region(1)
    region.apply_job("hang 1")
    running = region.alive()
    region.rewind_to(before_a_run(region))
    dispatcher, commit, refused = region.leader("dispatcher"), region.store.commit, []
    decide = dispatcher.before_deciding

    def with_a_full_pass():  # So that the node has two turns in one batch.
        decide()
        if dispatcher.token and not refused:
            dispatcher._loop.queue.resync(["node-1"])

    def refuse_once(sent):
        if not refused and any(write.kind is Task for write in sent.writes):
            refused.append(sent)
            raise Conflict("it has changed")
        return commit(sent)

    monkeypatch.setattr(dispatcher, "before_deciding", with_a_full_pass)
    monkeypatch.setattr(region.store, "commit", refuse_once)
    region.run(30)
    assert refused
    assert region.alive() == running == [task.metadata.name for task in region.tasks()]


def test_deleting_a_wanted_task_wakes_its_run(start_region):
    region = start_region(1)
    region.apply_job("hang 1")
    [task], orchestrator = region.tasks(), region.leader("job-orchestrator")
    change = orchestrator.view.put(Task, task.metadata.key, None)
    assert list(orchestrator.controller.affected(orchestrator.view, change))


def test_a_report_that_came_before_the_placement_is_stored(start_region):
    region = start_region(1)
    region.freeze("scheduler", 2)
    region.apply()
    [task] = region.tasks()
    ended = Report(uid=task.metadata.uid, state=TaskState.FAILED)
    region.leader("dispatcher").sessions.session("node-1").reports[ended.uid] = ended
    region.cut()
    region.run(4)
    assert region.view.get(Task, task.metadata.key).finished


def test_a_run_is_not_rebuilt_while_the_reaper_clears_it_away(start_region):
    region = start_region(1)
    region.apply(task={"env": {"RELEASE": "1"}}, update={"before": {"command": ["done", "0"]}})
    region.request("gc", lambda _, d, m: d.create(Sweep(metadata=Metadata(name="gc"))))
    region.run(1)
    region.request("delete", lambda _, d, m: d.delete(region.service()))
    region.run(1)
    region.freeze("reaper", 30)
    region.rewind_to(1 + place_before(region, lambda kind, run: kind is Run and not run))
    assert any("before" in key for key in region.view.all(ServiceVersion))
    region.run(10)
    assert not region.runs()


def test_a_node_that_the_store_lost_and_that_falls_silent_again_casts_doubt(start_region):
    region = start_region(1)
    region.apply_job("hang 1", schedule=EVERY_MINUTE, disconnect={"policy": "replace"})
    region.request(
        "cordon",
        lambda v, d, m: nodes.set_availability(v.get(Node, "node-1"), "cordoned", d, m, None),
    )
    region.run(1)
    place = len(region.store.log)
    region.add_machine()
    region.run(25)
    assert [start.node for start in starts(region)] == ["node-2"]
    region.cut("node-2")
    region.rewind_to(place)
    region.add_machine()
    region.run(5)
    region.heal()
    while not region.view.get(Node, "node-2"):
        region.run(0.001)
    region.cut("node-2")
    region.new_dispatcher()
    region.run(45)
    assert states(region)[0] == "unknown"


def test_an_apply_waits_for_the_run_on_a_node_that_the_store_lost(start_region):
    region = start_region(1)
    place = len(region.store.log)
    region.add_machine()
    region.run(1)
    region.apply_job("hang 1", count=2)
    region.machines["node-1"].crash(*region.machines["node-1"].runs.values())
    region.cut("node-2")
    region.rewind_to(place)
    region.apply_job("hang 2")
    region.run(8)
    region.heal()
    region.run(30)
    assert len(starts(region)) == 2
    assert states(region) == ["running", "pending"]


def test_a_firing_that_ran_in_part_is_not_missed(start_region):
    region = start_region(2)
    region.apply_job("done 5", count=2, parallelism=1, schedule=EVERY_MINUTE | {"late": "10s"})
    region.run(20)
    region.cut(*region.machines.keys() - {starts(region)[0].node})
    region.freeze("dispatcher", 3)  # So that cron makes the run before a receipt does.
    region.rewind_to(before_a_run(region))
    region.run(25)
    region.heal()
    region.run(15)
    assert states(region)[0] == "succeeded"
    assert len(starts(region)) == 2


def test_a_global_firing_does_not_succeed_on_one_nodes_word(start_region):
    region = start_region(2)
    region.apply_job("done 0", mode="global", schedule=EVERY_MINUTE)
    region.run(18)
    region.cut("node-2")
    region.run(3)
    region.freeze("dispatcher", 3)
    region.rewind_to(before_a_run(region))
    region.heal()
    region.run(35)
    assert sorted(start.node for start in starts(region)) == ["node-1", "node-2"]
    assert states(region) == ["succeeded"]


@pytest.mark.parametrize(
    ("kept", "lost", "state"),
    [
        ({"count": 1}, {"mode": "global"}, "unknown"),
        ({"mode": "global"}, {"count": 2}, "unknown"),
        ({"count": 1}, {"count": 2}, "succeeded"),
    ],
)
def test_a_firing_is_made_again_from_a_spec_with_other_slots(start_region, kept, lost, state):
    region = start_region(2)
    region.apply_job("done 10", schedule=EVERY_MINUTE, **kept)
    place = len(region.store.log)
    region.apply_job("done 10", schedule=EVERY_MINUTE, **lost)
    region.run(20)
    region.freeze("dispatcher", 3)
    region.rewind_to(place)
    region.run(35)
    assert [start.succeeded for start in starts(region)] == [True, True]
    assert states(region) == [state]


def test_a_deadline_that_never_reached_the_node_leaves_the_slot_unknown(start_region):
    region = start_region(2)
    region.apply_job("done 8", deadline="5s")
    region.cut(starts(region)[0].node)
    region.run(25)
    assert states(region) == ["unknown"]
    region.heal()
    region.run(10)
    assert states(region) == ["succeeded"]


def test_a_retry_that_never_starts_leaves_a_lost_slot_unknown(start_region):
    region = start_region(1)
    region.apply_job("hang 1", mode="global", retries=1)
    region.cut()
    region.request("delete", delete("node-1"))
    region.run(5)
    assert states(region) == ["unknown"]


def test_a_recovered_retry_counts_after_a_recovered_failure(start_region):
    region = start_region(2)
    region.apply_job("hang 1", retries=1, schedule=EVERY_MINUTE)
    region.run(20)
    first = starts(region)[0]
    region.machines[first.node].crash(first.task)
    region.run(5)
    region.cut(starts(region)[1].node)
    region.freeze("cron", 5)  # So that a receipt brings the run back, and it starts nothing more.
    region.rewind_to(before_a_run(region))
    region.run(25)
    assert states(region) == ["failed"]
    region.heal()
    region.faults_active = False
    region.run(15)
    assert states(region) == ["succeeded"]


def test_a_run_whose_end_was_forgotten_waits_for_its_recovered_successor(start_region):
    region = start_region(1)
    region.apply_job("hang 1", count=2, parallelism=1, schedule=EVERY_MINUTE | {"overlap": "queue"})
    region.run(25)
    place = len(region.store.log)
    region.request("cancel", lambda _, d, m: runs.cancel(region.runs()[0], "ops", d))
    region.run(60)
    running = region.alive()
    region.rewind_to(place)
    region.run(30)
    assert region.alive() == running
    assert len(starts(region)) == 2


def test_two_runs_with_recovered_tasks_do_not_wait_for_each_other(start_region):
    region = start_region(1)
    queued = {"mode": "global", "schedule": EVERY_MINUTE | {"overlap": "queue"}}
    region.apply_job("done 1", **queued)
    orchestrator = region.leader("job-orchestrator")
    region.freeze("job-orchestrator", 90)
    region.run(20)
    region.request(
        "run", lambda v, d, m: runs.start(v.get(Job, "default/batch"), RunRequest(), d, m)
    )
    region.run(1)
    place = len(region.store.log)
    orchestrator.frozen_until = 0
    region.run(10)
    assert states(region) == ["succeeded"] * 2
    region.rewind_to(place)
    region.run(35)
    assert states(region) == ["succeeded"] * 2


def test_a_plain_restart_brings_back_no_hook_of_a_deleted_service(start_region):
    region = start_region(1)
    region.apply(task={"env": {"RELEASE": "1"}}, update={"before": {"command": ["done", "0"]}})
    region.request("delete", lambda _, d, m: d.delete(region.service()))
    region.run(10)
    region.store.restart()
    region.run(30)
    assert (len(starts(region)), region.runs()) == (1, [])


def test_a_task_of_the_other_mode_is_adopted_beside_the_runs_own(start_region):
    region = start_region(2)
    region.apply_job("hang 1", schedule=EVERY_MINUTE, mode="global")
    place = len(region.store.log)
    region.apply_job("hang 1", schedule=EVERY_MINUTE)
    region.run(20)
    [start] = starts(region)
    region.cut(start.node)
    region.rewind_to(place)
    region.run(25)
    region.heal()
    region.run(10)
    assert start.task.assignment.name in [task.metadata.name for task in region.tasks()]


def test_a_node_that_is_deleted_just_after_a_rewind_leaves_its_slot_unknown(start_region):
    region = start_region(2)
    region.apply_job("hang 1", mode="global")
    region.cut("node-2")
    region.rewind_to(place_before(region, lambda kind, task: kind is Task and task.placement))
    region.request("delete", delete("node-2"))
    region.run(30)
    assert region.runs()[0].status.slots.unknown == ("node-2",)
