from covey.schemas.objects.task import Cause
from tests.support.controllers.plan import plan

BOX = {"image": "shop/web"}
BOTH = ("docker", "process")


def test_a_task_reserves_what_all_its_programs_do(world):
    sidecar = {"command": ["b"], "resources": {"cpu": 0.2, "memory": "1Gi"}}
    world.deploy(task={"resources": {"cpu": 0.1, "memory": "2Gi"}, "sidecars": {"b": sidecar}})
    placement = world.task(1).placement
    assert (placement.cpu, placement.memory) == (0.3, 3 * 2**30)


def test_a_task_waits_for_a_node_with_every_driver_and_permission(world):
    world.apply(task={"sidecars": {"b": BOX | {"privileged": True}}})
    advice = "`--allow host-network,privileged,process` on a machine with a Docker Engine."
    assert world.task(1).status.reason == (
        f"It needs the docker driver; 3 nodes lack it. Start an agent with {advice}"
    )
    world.add_node("node-4", drivers=BOTH, allows=("host-network",))
    assert world.task(1).status.cause is Cause.PERMISSION
    assert "allows privileged; node-4 does not." in world.task(1).status.reason
    world.add_node("node-4", drivers=BOTH, allows=("host-network", "privileged"))
    assert world.task(1).node == "node-4"


def test_a_global_service_that_no_node_can_run_says_so_until_one_can(world):
    assert "No node can run" in plan(world, mode="global", task=BOX).stall.reason
    world.apply(mode="global", task=BOX)
    world.wait("1m")
    assert (world.status().health, world.deployment().status.state) == ("down", "running")
    assert "No node can run version 1, which needs the docker driver" in world.status().reason
    world.add_node("node-4", drivers=BOTH)
    world.wait("1m")
    assert (world.status().health, world.status().desired) == ("healthy", 1)
    assert world.deployment().status.state == "successful"


def test_a_global_update_that_no_node_can_run_stops_nothing_and_rolls_back(world):
    world.deploy(mode="global")
    before = {task.metadata.uid for task in world.live()}
    world.apply(mode="global", task=BOX)
    world.wait("20m")
    assert "No node can run version 2" in world.deployment(version=2).status.reason
    assert {task.metadata.uid for task in world.live()} == before
    assert world.status().health == "healthy"


def test_a_global_task_outlasts_its_nodes_driver_but_is_not_replaced_there(world):
    world.deploy(mode="global")
    world.add_node("node-2", drivers=())
    assert world.status().ready == 3
    world.crash("node-2")
    world.wait("5s")
    assert (world.status().health, world.status().desired) == ("healthy", 2)


def test_init_steps_wait_for_an_upgraded_agent_and_stop_nothing_meanwhile(world):
    world.add_node("node-2", features=())
    world.deploy(mode="global")
    old = world.task("node-2")
    world.apply(mode="global", task={"init": [{"command": ["prepare"]}]})
    world.wait("1m")
    reasons = {task.status.reason for task in world.wanted() if task.node is None}
    assert reasons == {
        "It needs an agent that supports init; node-2 has an older one. Upgrade the agent."
    }
    assert old.metadata.uid in {task.metadata.uid for task in world.live()}
    world.add_node("node-2")
    world.wait("1m")
    assert world.deployment().status.state == "successful"
