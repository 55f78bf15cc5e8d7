from tests.support.controllers.world import World


def on(world, node, name="web"):
    return [task for task in world.live(name) if task.node == node]


def test_a_drain_starts_first_and_keeps_one_budget_across_nodes():
    world = World(nodes=4)
    world.deploy(replicas=8, update={"parallelism": 2})
    serving = world.record(lambda: len({t.slot for t in world.tasks() if t.serving}))
    surges = world.record(lambda: sum(task.spec.surge for task in world.wanted()))
    ready = world.record(lambda: world.status().ready)
    for node in ("node-1", "node-2", "node-3"):
        world.drain(node)
    world.wait("1m")
    assert (min(serving), max(surges), max(ready)) == (8, 2, 8)
    assert len(on(world, "node-4")) == len(world.live()) == 8


def test_a_task_that_never_restarts_moves_all_the_same(world):
    world.deploy(restart={"when": "never", "attempts": 0})
    world.drain("node-1")
    world.wait("6s")
    assert (on(world, "node-1"), world.status().health) == ([], "healthy")


def test_a_fenced_task_is_stopped_before_it_is_replaced(world):
    world.deploy(replicas=3, disconnect={"policy": "fence", "after": "1m"})
    slots = world.record(lambda: [task.slot for task in world.live()])
    world.drain("node-1")
    world.drain("node-2")
    world.wait("1m")
    assert all(len(live) == len(set(live)) >= 2 for live in slots)
    assert len(on(world, "node-3")) == 3


def test_global_tasks_stop_only_once_the_others_have_exited(world):
    world.deploy("shipper", mode="global")
    world.deploy(command="linger")
    old = world.task(1)
    world.drain("node-1")
    world.wait("1m")
    assert on(world, "node-1", "shipper")[0].wanted
    world.exit(old)
    assert not on(world, "node-1", "shipper")
    assert (world.status("shipper").desired, world.status("shipper").health) == (2, "healthy")
    world.set_availability("node-1", "active")
    assert world.status("shipper").ready == 3


def test_with_nowhere_to_go_tasks_serve_until_the_deadline():
    world = World(nodes=1)
    world.deploy(replicas=3)
    world.deploy("shipper", mode="global")
    world.drain("node-1", deadline="5m")
    world.wait("4m")
    assert world.status().health == "healthy"
    world.wait("61s")
    assert not world.live() + world.live("shipper")
    assert (world.status().health, world.status().pending) == ("down", 3)


def test_calling_a_drain_off_drops_the_waiting_replacement():
    world = World(nodes=1)
    world.deploy()
    before = world.task(1)
    world.drain("node-1")
    world.set_availability("node-1", "active")
    assert world.wanted() == [before]


def test_a_replacement_that_fails_backs_off_and_leaves_the_old_task_serving():
    world = World(nodes=2)
    world.deploy(restart={"when": "never"})
    world.fleet.rejecting.add("node-2")
    world.drain("node-1")
    world.wait("1m")
    assert (len(world.fleet.started), world.task(1).node) == (7, "node-1")
    world.fleet.rejecting.clear()
    world.wait("1m")
    assert world.task(1).node == "node-2"


def test_the_replacement_takes_over_at_once_if_the_old_task_dies(world):
    world.deploy()
    world.drain("node-1")
    world.crash(1)
    assert [(task.node, task.spec.surge) for task in world.wanted()] == [("node-2", False)]


def test_a_replacement_whose_own_node_is_drained_is_started_again_elsewhere(world):
    world.deploy()
    world.drain("node-1")
    world.drain("node-2")
    world.wait("6s")
    assert [task.node for task in world.live()] == ["node-3"]


def test_a_cordoned_node_keeps_its_tasks_gets_no_new_ones_and_is_updated_later(world):
    world.deploy(replicas=3)
    world.deploy("shipper", mode="global")
    kept = on(world, "node-1") + on(world, "node-1", "shipper")
    world.set_availability("node-1", "cordoned")
    world.scale(6)
    world.deploy("shipper", mode="global", command="next")
    assert on(world, "node-1") + on(world, "node-1", "shipper") == kept
    assert "cordoned" in world.status("shipper").reason
    world.set_availability("node-1", "active")
    assert (world.task("node-1", "shipper").spec.version, world.status("shipper").health) == (
        2,
        "healthy",
    )


def test_a_deleted_nodes_tasks_are_orphaned_and_replaced(world):
    world.deploy(replicas=3, restart={"when": "never"})
    world.delete_node("node-1")
    assert (world.status().ready, world.status().contested) == (3, 0)
