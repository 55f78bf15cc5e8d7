import pytest

from tests.support.controllers.world import World

WAIT = {"policy": "wait", "after": "10m"}
FENCE = {"policy": "fence", "after": "1m"}


def counts(world):
    status = world.status()
    return status.ready, status.lost, status.contested


@pytest.mark.parametrize("disconnect", [{}, WAIT, FENCE])
def test_a_dead_nodes_tasks_never_count(disconnect):
    world = World(nodes=1)
    world.deploy(disconnect=disconnect)
    world.cut_off("node-1")
    assert (world.status().health, world.status().running, counts(world)) == ("down", 0, (0, 1, 0))


def test_replace_shows_the_overlap_until_the_old_task_is_orphaned(world):
    world.deploy(replicas=2)
    ready = world.record(lambda: world.status().ready)
    world.cut_off("node-1")
    world.wait("23h")
    assert (counts(world), max(ready)) == ((2, 0, 1), 2)
    world.wait("1h1s")
    assert counts(world) == (2, 0, 0)
    assert [task.status.state for task in world.tasks() if task.node == "node-1"] == ["orphaned"]


def test_wait_keeps_the_task_of_a_node_that_is_back_in_time(world):
    world.deploy(disconnect=WAIT)
    uid = world.task(1).metadata.uid
    for _ in range(2):
        world.cut_off("node-1")
        world.wait("9m")
        world.reconnect("node-1")
    assert [(task.metadata.uid, task.serving) for task in world.tasks()] == [(uid, True)]


def test_wait_replaces_the_task_of_a_node_that_is_late(world):
    world.deploy(disconnect=WAIT, restart={"when": "never"})
    world.cut_off("node-1")
    world.wait("10m1s")
    assert counts(world) == (1, 0, 1)


def test_wait_also_holds_a_slot_whose_task_was_scaled_away_while_lost(world):
    world.deploy(disconnect=WAIT)
    world.cut_off("node-1")
    world.scale(0)
    world.scale(1)
    assert world.task(1).spec.desired == "standby"
    world.wait("10m1s")
    assert world.task(1).serving


def test_a_pinned_task_is_not_doubled_on_its_returning_node(world):
    world.deploy(command="linger", placement={"constraints": ["node.name == node-1"]})
    live = world.record(lambda: len(world.live()))
    world.cut_off("node-1")
    world.reconnect("node-1")
    assert (max(live), world.status().health) == (1, "healthy")


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda world: None,
        lambda world: world.delete_node("node-1"),
        lambda world: world.drain("node-1", deadline="1s"),
        lambda world: (world.delete(), world.apply()),
        lambda world: world.apply(command="unfenced"),
    ],
)
def test_nothing_hurries_a_fence(world, meanwhile):
    world.deploy(disconnect=FENCE, restart={"when": "never"})
    world.cut_off("node-1")
    meanwhile(world)
    world.wait("1m11s")  # The lease, the grace, and the least of the margin.
    assert len(world.fleet.started) == 1
    world.wait("2s")
    assert world.task(1).serving


def test_a_new_fence_waits_for_a_lost_task_that_had_none(world):
    world.deploy()
    world.stopped.add("scheduler")
    world.cut_off("node-1")
    world.apply(disconnect=FENCE)
    world.resume("scheduler")
    assert world.task(1).spec.desired == "standby"
    world.reconnect("node-1")
    assert world.task(1).serving


def test_a_global_service_stops_counting_a_down_node_once_it_is_deleted_or_orphaned(world):
    world.deploy(mode="global")
    world.cut_off("node-1")
    world.cut_off("node-2")
    world.delete_node("node-1")
    assert world.status().desired == 2
    world.wait("25h")
    assert (world.status().desired, world.status().health) == (1, "healthy")
    world.reconnect("node-2")
    assert world.status().ready == 2


def test_a_down_node_holds_up_no_deployment_and_is_updated_on_its_return(world):
    world.deploy(mode="global")
    world.apply(mode="global", command="next")
    world.cut_off("node-1")
    world.cut_off("node-3")
    world.wait("1m")
    assert world.deployment().status.state == "successful"
    world.reconnect("node-1")
    world.reconnect("node-3")
    world.wait("1m")
    assert (world.status().health, world.status().up_to_date) == ("healthy", 3)
