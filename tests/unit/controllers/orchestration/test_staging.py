"""What works is never stopped for something that cannot replace it."""

import pytest

from covey.controllers.domain.services.findings import findings
from covey.controllers.scheduler.usage import ResourceIndex
from tests.support.controllers.regions import Regions
from tests.support.controllers.world import World

VOLUME = {"volumes": [{"name": "data", "path": "data"}]}
FENCE = {"policy": "fence", "after": "30s"}
TYPO = {"constraints": ["node.labels.zoen == a"]}


def untouched(world, *tasks):
    serving = {task.metadata.uid for task in world.live() if task.serving}
    return serving == {task.metadata.uid for task in tasks}


@pytest.mark.parametrize("mode", ["replicated", "global"])
@pytest.mark.parametrize("kind", [{}, {"disconnect": FENCE}, {"task": VOLUME}], ids=str)
@pytest.mark.parametrize(
    ("task", "placement", "said"),
    [({"resources": {"memory": "512Gi"}}, {}, "512Gi of memory"), ({}, TYPO, "zoen")],
)
def test_an_update_that_cannot_be_placed_stops_nothing(mode, kind, task, placement, said):
    world = World(nodes=1)
    world.deploy(mode=mode, **kind)
    (old,) = world.live()
    world.apply(mode=mode, **kind | {"task": kind.get("task", {}) | task}, placement=placement)
    world.wait("9m")
    assert (world.status().health, world.status().ready) == ("degraded", 1)
    assert said in world.status().reason
    assert any(said in each.text for each in findings(world.view, world.service(), world.now))
    world.wait("2m")
    assert world.deployment(version=2).status.state == "failed"
    assert world.status().health == "healthy"
    assert untouched(world, old)
    assert len(world.fleet.started) == 1


@pytest.mark.parametrize("slot", [1, 2])
def test_a_task_that_crashes_meanwhile_is_restarted_as_it_was(slot):
    world, big = World(nodes=1), {"resources": {"memory": "12Gi"}}
    world.deploy(replicas=2)
    world.apply(replicas=2, task=big)
    world.crash(slot)
    world.wait("2s")
    assert [(task.spec.version, task.serving) for task in world.live()] == [(1, True)] * 2
    world.add_node("large", memory="32Gi")
    world.wait("1m")
    assert (world.status().health, world.versions()) == ("healthy", [2, 2])


def test_an_update_waits_while_the_node_of_its_volume_is_cordoned(world):
    world.deploy(task=VOLUME)
    old = world.task(1)
    world.set_availability(old.node, "cordoned")
    world.apply(command="new", task=VOLUME)
    world.wait("5m")
    assert untouched(world, old)
    assert f"covey node uncordon {old.node}" in world.status().reason
    world.set_availability(old.node, "active")
    world.wait("6s")
    assert (world.status().health, world.versions()) == ("healthy", [2])


@pytest.mark.parametrize(
    "spec",
    [
        {"task": {"resources": {"memory": "4Gi"}}},
        {"task": {"ports": {"http": {"host": 80}}}, "replicas": 2},
        {"placement": {"maxPerNode": 2}},
        {"task": VOLUME | {"resources": {"cpu": 2}}},
    ],
    ids=str,
)
def test_a_replacement_counts_the_resources_that_its_predecessor_frees(spec):
    world = World(nodes=2)
    spec = {"replicas": 4, "update": {"parallelism": 4}} | spec
    world.deploy(**spec)
    nodes = [task.node for task in world.live()]
    resources = world.view.index(ResourceIndex)
    reserved = world.record(lambda: resources.reserved("node-1")[1].memory)
    health = world.record(lambda: world.status().health)
    together = world.record(lambda: len(world.live()))
    world.deploy(command="new", **spec)
    assert sorted(task.node for task in world.live()) == sorted(nodes)
    assert max(reserved) <= 8 * 2**30
    assert max(together) == spec["replicas"]
    assert set(health) <= {"healthy", "progressing"}


def test_no_other_service_takes_the_resources_between_the_stop_and_the_start():
    world, big = World(nodes=1), {"resources": {"memory": "6Gi"}}
    world.deploy(task=big)
    world.apply("rival", task=big)
    world.deploy(command="new", task=big)
    assert (world.status().ready, world.status("rival").ready) == (1, 0)


def test_an_image_that_cannot_be_pulled_fails_the_deployment_and_stops_nothing(world):
    world.deploy(replicas=2)
    old = world.live()
    world.apply(replicas=2, command="unpullable")
    assert "no tag" in world.deployment(version=2).status.reason
    world.wait("6s")
    assert world.status().health == "healthy"
    assert untouched(world, *old)


def test_the_old_task_runs_for_as_long_as_the_pull_takes_and_through_a_pause(world):
    world.deploy()
    old = world.task(1)
    world.apply(command="pulling")
    world.wait("5m")
    assert world.status().health == "progressing"
    world.rollout("pause")
    assert untouched(world, old)
    assert not world.surges()


@pytest.mark.parametrize("on_failure", ["rollback", "halt"])
def test_a_mistyped_check_fails_the_deployment_and_stops_nothing(world, on_failure):
    update = {"onFailure": on_failure}
    world.deploy(replicas=2, update=update)
    old = world.live()
    for _ in range(2):
        world.apply(replicas=2, update=update, task={"check": {"command": ["mistyped"]}})
        world.wait("6s")
        failed = world.deployment(version=world.status().version - (on_failure == "rollback"))
        assert (failed.status.state, "HTTP 404" in failed.status.reason) == ("failed", True)
        assert world.status().health == ("healthy" if on_failure == "rollback" else "degraded")
    assert untouched(world, *old)


def test_a_task_stays_on_a_relabelled_node_until_another_can_take_it():
    world = World(nodes=2)
    world.label("node-1", zone="a")
    world.deploy(placement={"constraints": ["node.labels.zone == a"]})
    old = world.task(1)
    world.label("node-1")
    assert untouched(world, old)
    assert "has yet to leave its node" in world.status().reason
    world.label("node-2", zone="a")
    assert [task.node for task in world.live()] == ["node-2"]


def test_a_fenced_task_is_drained_only_once_it_has_somewhere_to_go():
    world = World(nodes=1)
    world.deploy(disconnect=FENCE)
    old = world.task(1)
    world.drain("node-1")
    world.wait("30m")
    assert untouched(world, old)
    world.add_node("node-2")
    assert [task.node for task in world.live()] == ["node-2"]


@pytest.mark.parametrize(
    "pinned", [{"task": VOLUME}, {"placement": {"constraints": ["node.name == node-1"]}}], ids=str
)
def test_a_lost_task_is_kept_if_its_node_is_back_before_a_replacement(world, pinned):
    world.deploy(**pinned)
    old = world.task(1)
    for _ in range(3):
        world.cut_off(old.node)
        world.wait("1m")
        assert (world.status().health, world.status().lost) == ("down", 1)
        world.reconnect(old.node)
        assert world.status().health == "healthy"
    assert untouched(world, old)
    assert len(world.fleet.started) == 1


def test_a_lost_task_is_kept_while_its_replacement_is_still_pulling(world):
    world.deploy(command="pulling")
    old = world.task(1)
    world.cut_off(old.node)
    assert world.surges()[0].node
    world.reconnect(old.node)
    assert untouched(world, old)


def scaled_down_beside_a_stuck_slot(world):
    world.deploy(replicas=3)
    world.set_ready(world.task(1), False)
    world.scale(1)
    assert [task.slot for task in world.wanted()] == [1, 2]
    assert world.status().health == "degraded"
    assert "Slot 2 runs on" in world.status().reason


def test_a_surplus_task_stays_until_the_remaining_slot_is_ready(world):
    scaled_down_beside_a_stuck_slot(world)
    world.wait("9m")
    assert world.task(2).serving
    world.set_ready(world.task(1), True)
    assert [task.slot for task in world.live()] == [1]


def test_a_surplus_task_stops_at_the_deadline_which_each_scale_down_starts_anew(world):
    scaled_down_beside_a_stuck_slot(world)
    world.wait("9m")
    world.scale(2)
    world.scale(1)
    world.wait("9m")
    assert world.task(2).serving
    world.wait("61s")
    assert [task.slot for task in world.live()] == [1]


def test_scaling_to_zero_keeps_nothing(world):
    scaled_down_beside_a_stuck_slot(world)
    world.scale(0)
    assert not world.live()


def test_tasks_with_volumes_are_drained_at_the_pace_of_an_update(world):
    world.deploy(replicas=3, task=VOLUME)
    ready = world.record(lambda: sum(task.serving for task in world.live()))
    for name in ("node-1", "node-2", "node-3"):
        world.drain(name)
    for name in ("node-1", "node-2", "node-3"):
        world.wait("10m")
        assert not [task for task in world.live() if task.node == name]
        world.set_availability(name, "active")
    world.wait("6s")
    assert (min(ready), world.status().health) == (2, "healthy")


def test_an_update_waits_for_a_drained_volume_and_then_goes_on(world):
    world.deploy(replicas=3, task=VOLUME)
    drained = world.task(1).node
    world.drain(drained)
    world.apply(replicas=3, command="new", task=VOLUME)
    world.wait("2h")
    assert (world.deployment().spec.version, world.status().ready) == (2, 2)
    world.set_availability(drained, "active")
    world.wait("1m")
    assert (world.versions(), world.status().health) == ([2, 2, 2], "healthy")


def test_a_version_is_not_blamed_for_the_port_that_a_surplus_task_holds():
    world, task = World(nodes=2), {"ports": {"http": {"host": 80}}}
    world.deploy(replicas=2, task=task)
    world.delete_node(world.task(1).node)
    world.deploy(replicas=1, command="new", task=task)
    assert world.versions() == [2]


def test_only_the_first_blocked_replacements_quote_the_free_resources(world):
    world.deploy(replicas=6)
    world.apply(replicas=6, task={"resources": {"memory": "512Gi"}}, update={"parallelism": 6})
    quoting = ["the most free" in task.status.reason for task in world.surges()]
    assert quoting == [True] * 3 + [False] * 3


def test_a_lost_task_is_replaced_in_a_region_that_waits_for_others():
    regions = Regions(("east", "west"))
    east = regions["east"]
    east.add_node("node-2")
    regions.deploy(spec={"replicas": 2})
    regions.cut.add("west")
    regions.apply(command="two", spec={"replicas": 2})
    regions.run("2m")
    for _ in range(2):
        east.crash(1)
        east.wait("3s")
    east.cut_off(east.task(2).node)
    east.wait("1m")
    assert (east.deployment().status.state, east.status().ready) == ("blocked", 2)
