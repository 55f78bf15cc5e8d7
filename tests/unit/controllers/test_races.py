"""Rollouts and drains that meet an outage, or each other, at the worst moment."""

from covey.schemas import ServiceVersion
from tests.support.controllers.world import World

WATCHER, ORCHESTRATOR = "deployment-watcher", "replicated-orchestrator"


def test_old_news_of_readiness_stops_no_old_task(world):
    world.deploy()
    old = world.task(1).metadata
    world.apply(command="next", update={"order": "start-first"})
    world.stopped.add("dispatcher")
    world.exit(world.surges()[0])
    world.wait("1m")
    world.resume("dispatcher")
    assert (world.deployment(version=2).status.state, world.task(1).metadata) == ("failed", old)


def test_a_drain_ends_after_an_abort_with_no_good_version(world):
    world.apply(replicas=2)
    world.apply(replicas=2, command="next")
    world.rollout("abort")
    node = world.task(2).node
    world.drain(node)
    world.wait("1m")
    assert node not in [task.node for task in world.live()]


def test_a_pause_holds_automatic_promotion(world):
    world.deploy(replicas=3)
    world.apply(replicas=3, command="next", update={"canaries": 3, "autoPromote": True})
    world.rollout("pause")
    world.wait("1m")
    assert world.versions() == [1, 1, 1]


def test_without_the_watcher_neither_an_aborted_nor_a_failing_version_spreads(world):
    world.deploy(replicas=3)
    world.deploy("other", replicas=3)
    world.stopped.add(WATCHER)
    world.apply(replicas=3, command="next")
    world.rollout("abort")
    world.apply("other", replicas=3, command="crash")
    world.crash(3, "other")
    world.wait("1m")
    assert world.versions() == world.versions("other") == [2, 1, 1]


def test_a_drain_beside_an_unready_canary_keeps_the_slot_served(world):
    world.deploy()
    world.apply(command="unready", update={"canaries": 1})
    serving, node = world.record(lambda: sum(t.serving for t in world.tasks())), world.task(1).node
    world.drain(node)
    world.wait("1m")
    assert min(serving) == 1
    assert (world.task(1).node != node, len(world.surges())) == (True, 1)


def test_a_rollback_is_not_blamed_for_a_death_under_the_bad_version(world):
    world.deploy(replicas=2)
    world.apply(replicas=2, task={"check": {"command": ["false"]}})
    world.stopped.add("dispatcher")
    world.crash(1)
    world.rollout("abort")
    world.resume("dispatcher")
    world.wait("1m")
    assert world.deployment(version=3).status.state == "successful"


def test_a_global_service_leaves_its_old_nodes_only_once_it_works_on_the_new():
    world = World(nodes=3)
    world.deploy(mode="global", placement={"constraints": ["node.name != node-3"]})
    moved = {"mode": "global", "placement": {"constraints": ["node.name == node-3"]}}
    world.apply(command="unready", **moved)
    world.wait("20m")
    assert (len(world.fleet.started), world.status().ready) == (3, 2)
    world.deploy(update={"canaries": 1}, command="next", **moved)
    assert [task.node for task in world.live()] == ["node-3"]


def test_a_long_drain_does_not_run_out_a_deployments_deadline(world):
    spec = {"replicas": 15, "update": {"minHealthy": "1m", "deadline": "3m"}}
    world.deploy(**spec)
    world.apply(command="next", **spec)
    world.wait("12m30s")
    world.drain("node-1")
    world.wait("20m")
    assert world.deployment(version=2).status.state == "successful"


def test_an_outage_of_the_controllers_does_not_run_out_the_deadline(world):
    world.deploy(replicas=3)
    world.apply(replicas=3, command="next")
    world.stopped |= {WATCHER, ORCHESTRATOR}
    world.wait("11m")
    world.resume(WATCHER)
    world.resume(ORCHESTRATOR)
    world.wait("1m")
    assert world.deployment(version=2).status.state == "successful"


def test_a_halted_deployment_holds_up_no_drain(world):
    world.deploy(replicas=3)
    world.apply(replicas=3, command="crash", update={"onFailure": "halt"})
    node = world.task(3).node
    world.drain(node)
    world.wait("1m")
    assert world.task(3).node != node


def test_a_late_edit_in_place_frees_an_old_version(world):
    world.deploy(mode="global")
    world.set_availability("node-1", "cordoned")
    for seconds in range(2, 13):
        world.deploy(mode="global", restart={"delay": f"{seconds}s"})
    world.set_availability("node-1", "active")
    assert world.view.get(ServiceVersion, world.service().version_key(1)) is None
