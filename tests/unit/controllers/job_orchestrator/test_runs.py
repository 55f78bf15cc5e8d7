"""A job's runs, from an apply to an outcome."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.controllers.domain.jobs.outcomes import outcomes_of, packed
from covey.controllers.job_orchestrator.controller import RunKey
from covey.schemas import Run, RunState, ServiceVersion, Task
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.run import RunStatus
from covey.schemas.protocol import Report
from tests.support.controllers.jobs import JobWorld, tasks_of

LINGER = {"command": ["linger"]}


def fail_to_pull(world):
    for task in world.working():
        report = Report(
            uid=task.metadata.uid, state="failed", cause="pull", reason="no tag", unstarted=True
        )
        world.report(task, report)


def test_an_apply_runs_the_work_once(world):
    applied = world.apply_job()
    assert (applied.started, world.states(), world.job().status.active) == (True, ["running"], 1)
    assert world.apply_job()[1:] == (world.runs()[0], False)
    world.finish()
    assert world.apply_job().run is None
    assert world.apply_job(retries=3, history=5, timeout="1m").run is None
    status = world.job().status
    assert (world.last().exit_code, status.active, status.outcomes) == (0, 0, {"succeeded": 1})
    assert world.apply_job(task={"command": ["other"]}).started
    assert len(world.fleet.started) == 2


def test_slots_take_turns_and_a_failed_one_stops_no_other(world):
    most = world.record(lambda: len(world.working()))
    world.apply_job(count=5, parallelism=2)
    world.exit(world.working()[0], 7)
    while world.working():
        world.finish()
    status = world.last()
    assert (status.state, status.exit_code, max(most)) == ("failed", 7, 2)
    assert (status.slots.failed, status.slots.succeeded) == (("1",), ("2-5",))
    assert status.reason.startswith("1 of 5 slots failed. Task seed-")
    assert not world.job().healthy


def test_an_unchanged_apply_retries_only_the_failed_slots(world):
    world.apply_job(count=3, disconnect={"policy": "replace"})
    one, two, three = world.working()
    world.exit(one, 0)
    world.exit(two, 1)
    world.cut_off(three.node)
    world.apply_job(count=3, disconnect={"policy": "replace"})
    assert [t.slot for t in tasks_of(world, world.runs()[-1])] == [2]
    world.exit(world.working()[-1], 0)
    assert (world.last().state, world.last().succeeded) == ("unknown", 2)
    assert not world.apply_job(count=3, disconnect={"policy": "replace"}).started
    retry = world.retry(world.runs()[-1])
    assert [t.slot for t in tasks_of(world, retry)] == [3]
    world.exit(world.working()[-1], 0)
    assert (world.last().state, world.job().healthy) == ("succeeded", True)


@pytest.mark.parametrize("retries", [0, 2])
def test_a_slot_starts_as_often_as_retries_allows(world, retries):
    world.apply_job(task={"command": ["crash"]}, retries=retries)
    world.wait("1h")
    assert (world.states(), len(world.fleet.started)) == (["failed"], retries + 1)


def test_a_failure_before_the_start_has_three_free_tries(world):
    world.apply_job()
    for _ in range(3):
        fail_to_pull(world)
        assert "is tried again" in world.last().reason
        world.wait("10s")
    fail_to_pull(world)
    assert (world.last().state, world.last().reason[-8:]) == ("failed", " no tag.")


def test_with_no_retries_a_dead_node_gives_unknown_and_no_second_start(world):
    world.apply_job()
    (task,) = world.working()
    world.cut_off(task.node)
    world.wait("59m")
    assert world.states() == ["running"]
    assert f"Node {task.node} is down" in world.last().reason
    world.wait("25h")
    assert (world.states(), len(world.fleet.started)) == (["unknown"], 1)
    assert not world.job().healthy


@pytest.mark.parametrize(("code", "state"), [(0, "succeeded"), (1, "failed"), (None, "failed")])
def test_a_node_that_returns_settles_an_unknown_run(world, code, state):
    world.apply_job(disconnect={"policy": "replace"})
    (task,) = world.working()
    world.cut_off(task.node)
    assert world.states() == ["unknown"]
    if code is not None:
        report = Report(uid=task.metadata.uid, state="failed" if code else "completed")
        world.report(task, report)
    world.reconnect(task.node)
    assert (world.states(), world.job().status.last_run.state) == ([state], state)
    assert (world.job().status.last_failure is None) == (code == 0)


def test_with_retries_a_dead_node_is_replaced(world):
    world.apply_job(retries=1, disconnect={"after": "1m"})
    world.cut_off(world.working()[0].node)
    world.wait("2m")
    world.exit(world.working()[-1], 0)
    assert (world.states(), len(world.fleet.started)) == (["succeeded"], 2)


def test_a_drain_waits_for_a_run_and_what_its_deadline_stops_is_no_success(world):
    world.apply_job(task=LINGER)
    (task,) = world.working()
    world.drain(task.node, "5m")
    world.wait("4m")
    assert world.working()[0].wanted
    world.wait("2m")
    assert world.states() == ["running"]
    world.exit(task, 0)
    assert world.states() == ["failed"]
    assert "the drain of" in world.last().reason


def test_a_cancelled_run_ends_when_its_tasks_have(world):
    run = world.apply_job(task=LINGER, count=3, parallelism=1).run
    world.cancel(run)
    assert (world.states(), world.last().reason) == (["running"], "It was cancelled by ada.")
    world.finish()
    assert (world.last().state, world.last().cancelled) == ("cancelled", 3)
    assert len(world.fleet.started) == 1


def test_a_deadline_counts_the_wait_too(world):
    world.apply_job(task={"command": ["work"], "resources": {"cpu": 99}}, deadline="1m")
    assert world.states() == ["pending"]
    assert "99" in world.last().reason
    world.wait("61s")
    assert world.last().state == "failed"
    assert world.last().reason.startswith("It did not end within its deadline of 1m.")


def test_a_run_that_fits_nowhere_gives_way_to_the_edit_that_fixes_it(world):
    world.apply_job(placement={"constraints": ["node.name == nowhere"]})
    world.apply_job()
    assert world.states() == ["cancelled", "running"]


def test_an_edit_of_a_run_that_is_about_to_start_does_not_run_it_twice(world):
    placement = {"constraints": ["node.labels.gpu == yes"]}
    world.apply_job(placement=placement)
    world.stopped.add("job-orchestrator")
    world.apply_job(placement=placement, history=3)
    world.label("node-1", gpu="yes")
    world.resume("job-orchestrator")
    world.finish()
    assert (len(world.fleet.started), world.job().status.last_run.state) == (1, "succeeded")


def test_new_work_waits_for_the_run_that_is_under_way(world):
    for command in "abc":
        world.apply_job(task={"command": [command]})
    assert world.states() == ["running", "cancelled", "pending"]
    world.finish()
    assert world.template(world.working()[0]).command == ("c",)


def test_a_global_job_does_not_repeat_a_node_after_collection(world):
    world.apply_job(mode="global")
    world.exit(world.working()[0], 0)
    world.collect()
    world.add_node("node-4")
    assert len(tasks_of(world, world.runs()[0])) == 2
    world.finish()
    assert world.last().slots.succeeded == ("node-1", "node-2", "node-3")
    assert (world.states(), len(world.fleet.started)) == (["succeeded"], 3)


def test_a_global_job_with_no_eligible_node_waits_for_one(world):
    world.apply_job(mode="global", placement={"constraints": ["node.labels.gpu == yes"]})
    assert (world.states(), world.last().reason[:19]) == (["pending"], "No node is eligible")
    world.label("node-2", gpu="yes")
    assert [task.node for task in world.working()] == ["node-2"]


def test_a_global_slot_fails_if_its_node_goes_before_its_turn(world):
    world.apply_job(mode="global", parallelism=1)
    world.delete_node("node-3")
    world.finish()
    world.finish()
    assert (world.last().state, world.last().slots.failed) == ("failed", ("node-3",))


def test_history_keeps_the_last_success_and_failure_and_one_offs_for_a_week(world):
    world.apply_job(trigger="manual", history=2)
    world.start(command=("look",))
    world.finish()
    for code in (0, 1, None, None, None):
        run = world.start()
        world.cancel(run) if code is None else world.finish(code=code)
    assert world.states() == ["succeeded", "succeeded", "failed", "cancelled", "cancelled"]
    assert world.job().status.outcomes == {"succeeded": 1, "failed": 1, "cancelled": 3}
    world.wait("169h")
    assert [run.spec.trigger for run in world.runs()] == ["manual"] * 4


def test_deleting_a_job_stops_its_runs_and_leaves_nothing(world):
    world.apply_job(count=2)
    world.request(lambda decision: decision.delete(world.job()))
    assert [len(world.view.all(kind)) for kind in (Run, Task, ServiceVersion)] == [0, 0, 0]


def test_a_retry_keeps_the_requests_variables_through_edits_of_the_job(world):
    world.apply_job(trigger="manual")
    run = world.start(env={"DAY": "monday"})
    for fix in ("first", "second"):
        world.finish(code=1)
        world.apply_job(trigger="manual", task={"command": [fix], "env": {"DAY": "today"}})
        run = world.retry(run)
        task = world.template(*world.working())
        assert (task.command, task.env) == ((fix,), {"DAY": "monday"})


def test_what_cannot_be_retried_or_cancelled_is_refused(world):
    run = world.apply_job().run
    with pytest.raises(NotAllowed, match="has not ended"):
        world.retry(run)
    world.finish(code=1)
    with pytest.raises(NotAllowed, match="nothing to cancel"):
        world.cancel(run)
    world.retry(run)
    with pytest.raises(NotAllowed, match="already being retried"):
        world.retry(run)


def test_a_large_run_is_stored_in_a_few_bytes():
    world = JobWorld(nodes=1)
    world.apply_job(count=450, task={"command": ["crash"]})
    assert (world.last().slots.failed, len(world.last().failures)) == (("1-450",), 10)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.dictionaries(st.integers(1, 30), st.sampled_from(["succeeded", "failed", "unknown"])))
def test_outcomes_survive_being_stored(outcomes):
    run = JobWorld(nodes=1).apply_job().run
    outcomes = {slot: RunState(state) for slot, state in outcomes.items()}
    stored = Run(metadata=run.metadata, spec=run.spec, status=RunStatus(slots=packed(outcomes)))
    assert outcomes_of(stored) == outcomes


def test_a_global_retry_that_has_not_begun_is_no_success(world):
    world.deploy("db")
    spec = {"mode": "global", "dependsOn": {"db": "ready"}}
    world.apply_job(**spec)
    world.exit(world.working()[0], 1)
    world.finish()
    world.set_ready(world.task(1, "db"), False)
    waiting = world.apply_job(**spec).run
    assert (world.last().state, world.last().total) == ("pending", 3)
    world.cancel(waiting)
    assert world.last().state == "cancelled"
    world.add_node("node-4")
    world.set_ready(world.task(1, "db"), True)
    world.apply_job(**spec)
    assert [task.node for task in world.working()] == ["node-1"]


def test_a_global_retry_leaves_out_a_node_that_has_been_deleted(world):
    world.apply_job(mode="global")
    world.exit(world.working()[0], 1)
    world.finish()
    world.delete_node("node-1")
    world.apply_job(mode="global")
    assert (world.states(), len(world.fleet.started)) == (["failed", "succeeded"], 3)


def test_many_unknown_slots_do_not_crowd_out_the_failure(world):
    world.apply_job(count=33, disconnect={"policy": "replace"})
    world.cut_off("node-1")
    for task in world.working():
        if task.node != "node-1":
            world.exit(task, 3)
    assert (world.last().exit_code, world.last().reason[:26]) == (3, "22 of 33 slots failed. Tas")


def test_slots_that_fit_nowhere_do_not_all_get_a_task():
    world = JobWorld(nodes=1)
    world.apply_job(count=100_000, task={"command": ["work"], "resources": {"cpu": 99}})
    assert (len(world.view.all(Task)), world.last().total) == (1000, 100_000)


def test_a_run_that_ends_wakes_no_other_that_has_begun(world):
    world.apply_job(trigger="manual")
    first, _ = world.start(), world.start()
    orchestrator, woken = world.controllers["job-orchestrator"], set()
    world.stopped.add("job-orchestrator")
    world.exit(world.working()[0], 0)
    key = RunKey(first.metadata.key, first.metadata.uid)
    for change in orchestrator.reconcile(world.view, key, world.moment).changes:
        woken.update(orchestrator.affected(world.view, change))
    assert woken == {key}


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_finished_slot_is_remembered_through_runs_that_never_began(world, cancelled):
    world.deploy("db", command="db")
    spec = {"count": 2, "parallelism": 1, "dependsOn": {"db": "ready"}}
    world.apply_job(**spec)
    world.set_ready(world.task(1, "db"), False)
    for node in world.fleet.sessions:
        world.set_availability(node, "cordoned")
    world.finish()
    waiting = world.apply_job(**spec, history=5).run
    if cancelled:
        world.cancel(waiting)
    world.wait("1s")
    world.apply_job(**spec, history=6)
    world.set_availability("node-1", "active")
    world.set_ready(world.task(1, "db"), True)
    assert [task.slot for task in world.working()] == [2]


def test_a_retry_does_not_repeat_a_slot_that_a_node_has_since_settled(world):
    spec = {"count": 2, "disconnect": {"policy": "replace"}}
    world.apply_job(**spec)
    lost, other = world.working()
    world.cut_off(lost.node)
    world.exit(other, 1)
    world.apply_job(**spec)
    world.exit(world.working()[-1], 0)
    world.report(lost, Report(uid=lost.metadata.uid, state="completed"))
    world.reconnect(lost.node)
    world.retry(world.runs()[-1])
    assert (world.last().state, len(world.fleet.started)) == ("succeeded", 3)
