"""A version is good only once it has run, and a service reads healthy only while it is."""

from dataclasses import replace

import pytest

from tests.support.controllers.world import World

NEVER = {"when": "never"}


def cordon_all(world, availability="cordoned"):
    for name in world.fleet.sessions:
        world.set_availability(name, availability)


@pytest.mark.parametrize("first", [True, False])
def test_a_global_deployment_waits_for_a_node_to_try_it_on(world, first):
    if not first:
        world.deploy(mode="global")
    cordon_all(world)
    world.apply(mode="global", command="crash")
    bad = world.status().version
    world.wait("2h")
    assert world.deployment().status.state == "running"
    assert world.status().health != "healthy"
    cordon_all(world, "active")
    world.wait("6s")
    assert world.deployment(version=bad).status.state == "failed"
    assert world.status().health == ("down" if first else "healthy")


def test_a_version_applied_at_no_replicas_can_still_be_rolled_back(world):
    world.deploy()
    world.deploy(replicas=0, command="crash")
    assert world.deployment().status.untried
    world.scale(2)
    world.wait("1m")
    assert (world.deployment().spec.rollback_to, world.status().health) == (1, "healthy")


def test_a_fault_of_one_node_counts_against_no_version_and_no_attempt(world):
    spec = {"replicas": 3, "restart": {"attempts": 0}}
    world.deploy(**spec)
    world.fleet.faulty.add("node-2")
    world.deploy(command="new", **spec)
    assert (world.status().health, world.status().restarts) == ("healthy", 0)
    assert "node-2" not in {task.node for task in world.live()}


@pytest.mark.parametrize("restart", [NEVER, {}], ids=str)
@pytest.mark.parametrize("bad", ["crash", "unready"])
def test_a_rollback_does_not_rerun_what_had_ended(world, restart, bad):
    world.deploy(command="migrate", restart=NEVER)
    world.crash(1, code=0)
    runs = world.record(lambda: [t for t in world.wanted() if t.spec.version % 2])
    for rollback in (3, 5):
        world.apply(command=bad, restart=restart)
        world.wait("30m")
        assert (world.status().version, world.deployment().status.state) == (rollback, "successful")
    assert not any(runs)
    assert "does not run it again" in world.status().reason
    world.apply(command="migrate", restart=NEVER)
    assert world.task(1).serving


@pytest.mark.parametrize("aborted", [True, False])
def test_a_closed_node_remembers_what_had_ended_there(aborted):
    world = World(nodes=1)
    world.deploy(mode="global", command="migrate", restart=NEVER)
    world.crash("node-1", code=0)
    cordon_all(world)
    world.apply(mode="global", command="next", restart=NEVER)
    if aborted:
        world.rollout("abort")
    cordon_all(world, "active")
    world.wait("1m")
    assert [task.spec.version for task in world.live()] == ([] if aborted else [2])


def test_a_rollback_restores_a_slot_whose_task_had_not_ended(world):
    world.deploy(replicas=2, restart=NEVER)
    world.crash(2, code=0)
    world.apply(replicas=2, command="unready", restart=NEVER)
    world.wait("30m")
    assert [(task.slot, task.serving) for task in world.live()] == [(1, True)]


def test_an_undo_runs_it_again_since_that_was_asked_for(world):
    world.deploy(command="migrate", restart=NEVER)
    world.crash(1, code=0)
    world.deploy(command="next", restart=NEVER)
    world.rollout("undo")
    assert (world.task(1).spec.version, world.task(1).serving) == (3, True)


def test_a_crash_loop_is_degraded_from_the_second_failure_until_a_stable_run(world):
    world.deploy()
    seen = []
    for _ in range(4):
        world.crash(1)
        world.run_until(lambda: world.task(1).serving)
        world.wait("8s")
        seen.append((world.status().health, world.status().crash_looping))
    assert seen == [("healthy", 0)] + [("degraded", 1)] * 3
    assert "crashed 4 times in a row" in world.status().reason
    world.wait("51s")
    assert world.status().health == "degraded"
    world.wait("2s")
    assert world.status().health == "healthy"
    world.crash(1)
    world.wait("2s")
    assert world.status().health == "healthy"


def test_two_builds_under_one_version_are_reported():
    world = World(nodes=2)
    world.deploy(replicas=2)
    for task, build in zip(world.live(), "ab", strict=True):
        assert world.status().health == "healthy"
        last = world.fleet.sessions[task.node].reports[task.metadata.uid]
        world.report(task, replace(last, images={"web:1": f"sha256:{build * 64}"}))
    assert world.status().health == "degraded"
    assert "2 different builds of web:1" in world.status().reason


def test_a_build_other_than_the_pinned_one_is_reported():
    world = World(drivers=("docker",))
    world.fleet.tags["app"] = "sha256:first"
    world.deploy(task={"image": "app"})
    task = world.task(1)
    last = world.fleet.sessions[task.node].reports[task.metadata.uid]
    world.report(task, replace(last, images={"app": "sha256:second"}))
    assert (world.status().health, "another build" in world.status().reason) == ("degraded", True)


def test_a_crash_loop_fails_a_deployment_that_is_under_way(world):
    world.deploy(replicas=6)
    world.apply(replicas=6, command="lasts-8s")
    for _ in range(2):
        world.wait("8s")
        world.crash(1)
    assert "crashed twice in a row" in world.deployment(version=2).status.reason
    world.wait("1m")
    assert (world.deployment().spec.rollback_to, world.status().health) == (1, "healthy")


def test_a_first_version_that_never_turns_ready_is_down_once_its_deployment_fails(world):
    world.apply(command="unready")
    assert world.status().health == "progressing"
    world.wait("11m")
    assert (world.status().health, "no progress" in world.status().reason) == ("down", True)
