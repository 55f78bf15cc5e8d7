from tests.support.controllers.world import World


def nodes_of(world):
    return [task.node for task in world.live()]


def test_it_follows_the_nodes_that_meet_its_constraints(world):
    world.label("node-3", role="db")
    world.deploy(mode="global", placement={"constraints": ["node.labels.role != db"]})
    assert nodes_of(world) == ["node-1", "node-2"]
    world.add_node("node-4")
    world.label("node-1", role="db")
    world.label("node-3")
    assert nodes_of(world) == ["node-2", "node-3", "node-4"]
    assert (world.status().desired, world.status().health) == (3, "healthy")
    assert all(task.spec.slot is None for task in world.tasks())


def test_a_task_waits_on_its_node_for_resources():
    world = World(nodes=1, memory="1Gi")
    world.deploy(mode="global", task={"resources": {"memory": "600Mi"}})
    world.apply("hog", task={"resources": {"memory": "600Mi"}})
    world.stopped.add("global-orchestrator")
    world.add_node("node-2", memory="1Gi")
    world.resume("global-orchestrator")
    assert (world.status().desired, world.status().pending) == (2, 1)
    assert "600Mi" in world.task("node-2").status.reason
    world.delete("hog")
    assert world.status().health == "healthy"


def test_a_down_node_still_counts_and_keeps_its_task(world):
    world.deploy(mode="global")
    before = [task.metadata.uid for task in world.live()]
    world.cut_off("node-2")
    status = world.status()
    assert (status.desired, status.ready, status.lost, status.health) == (3, 2, 1, "degraded")
    world.reconnect("node-2")
    assert [task.metadata.uid for task in world.live()] == before
    assert world.status().health == "healthy"


def test_a_crashed_task_is_restarted_on_its_node(world):
    world.deploy(mode="global")
    world.crash("node-2")
    world.wait("2s")
    assert nodes_of(world) == ["node-1", "node-2", "node-3"]
