import pytest

from covey.schemas import Deployment


@pytest.mark.parametrize("parallelism", [1, 2, 5])
def test_an_update_stops_first_and_keeps_to_its_parallelism(world, parallelism):
    update = {"parallelism": parallelism, "minHealthy": "5s"}
    world.deploy(replicas=6, update=update)
    serving = world.record(lambda: sum(task.serving for task in world.tasks()))
    live = world.record(lambda: [task.slot for task in world.live()])
    began = world.now
    world.deploy(replicas=6, update=update, command="next")
    assert min(serving) >= 6 - parallelism
    assert all(len(slots) == len(set(slots)) for slots in live)
    assert (world.now - began).seconds == 5 * -(-6 // parallelism)
    assert [task.spec.version for task in world.live()] == [2] * 6


def test_a_global_service_is_updated_a_node_at_a_time(world):
    world.deploy(mode="global")
    serving = world.record(lambda: sum(task.serving for task in world.tasks()))
    world.deploy(mode="global", command="next")
    assert (min(serving), world.status().up_to_date) == (2, 3)


def test_an_unchanged_apply_writes_nothing(world):
    world.deploy(replicas=2)
    before = world.service()
    world.apply(replicas=2)
    assert world.service() is before


def test_a_version_that_crashes_is_rolled_back_without_touching_the_rest(world):
    world.deploy(replicas=3)
    untouched = [task.metadata.uid for task in world.live()[1:]]
    world.apply(replicas=3, command="crash")
    failed = world.deployment(version=2).status
    assert (failed.state, failed.failed_task) == ("failed", world.tasks()[1].metadata.name)
    assert "exited with code 1" in failed.reason
    world.wait("1m")
    assert (world.deployment().spec.rollback_to, world.deployment().status.state) == (
        1,
        "successful",
    )
    assert [task.metadata.uid for task in world.live()[1:]] == untouched
    assert (world.status().health, world.status().version) == ("healthy", 3)


def test_a_failing_version_spreads_no_further_while_the_watcher_is_dead(world):
    world.deploy(replicas=3)
    world.stopped.add("deployment-watcher")
    world.apply(replicas=3, command="next")
    world.crash(1)
    world.wait("5m")
    assert [task.spec.version for task in world.wanted()] == [2, 1, 1]
    world.resume("deployment-watcher")
    assert world.deployment(version=2).status.state == "failed"


def test_the_deadline_ends_a_deployment_and_names_what_held_it(world):
    world.apply(task={"resources": {"memory": "1Ti"}}, update={"deadline": "30s"})
    world.wait("29s")
    assert world.deployment().status.state == "running"
    world.wait("2s")
    assert world.deployment().status.state == "failed"
    assert "1Ti of memory" in world.deployment().status.reason


def test_with_no_good_version_the_slots_keep_restarting_and_apply_tries_again(world):
    world.apply(command="crash")
    world.wait("10s")
    assert (world.deployment().status.state, len(world.fleet.started)) == ("failed", 4)
    world.apply(command="crash")
    assert world.deployment().spec.version == 2


def test_a_halted_deployment_reads_degraded(world):
    world.deploy(replicas=3)
    world.apply(replicas=3, command="crash", update={"onFailure": "halt"})
    world.wait("1m")
    assert [task.spec.version for task in world.wanted()] == [2, 1, 1]
    assert world.status().health == "degraded"


def test_a_newer_apply_supersedes_a_running_deployment(world):
    world.deploy(replicas=3)
    world.apply(replicas=3, command="second")
    world.deploy(replicas=3, command="third")
    assert world.deployment(version=2).status.state == "cancelled"
    assert world.deployment().spec.last_good == 1


def test_old_versions_and_deployments_are_collected(world):
    for number in range(30):
        world.deploy(command=f"run-{number}", update={"minHealthy": "0s"})
    assert len(world.view.all(Deployment)) == 10
