from dataclasses import fields
from typing import get_args, get_origin, get_type_hints

import pytest

from covey.controllers.domain.services.versions import spec_changes
from covey.schemas import ServiceSpec
from tests.support.controllers.world import World
from tests.support.objects import manifest

TASK = {"ports": {"http": {}}, "disk": "300Mi"}


def identities(world):
    return [(task.metadata, task.spec.epoch, task.placement) for task in world.live()]


def undeclared(model):
    for field in fields(model):
        if "effect" not in field.metadata:
            yield f"{model.__name__}.{field.name}"
        elif field.metadata["effect"] is None:
            shape = get_type_hints(model)[field.name]
            yield from undeclared(get_args(shape)[1] if get_origin(shape) is dict else shape)


def test_every_field_says_whether_changing_it_replaces_the_task():
    assert list(undeclared(ServiceSpec)) == []


def test_a_diff_goes_down_to_single_values():
    old = manifest(task={"env": {"A": "1", "B": "2"}}).spec
    new = manifest(replicas=2, task={"env": {"A": "3"}, "stop": {"grace": "1m"}}).spec
    assert spec_changes(old, new) == [
        ("spec.replicas", 1, 2, "none"),
        ("spec.task.env.A", "1", "3", "replace"),
        ("spec.task.env.B", "2", None, "replace"),
        ("spec.task.stop.grace", "10s", "1m", "in-place"),
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"endpoints": {"web": {"port": "http", "tags": ["public"]}}},
        {"task": TASK | {"check": {"tcp": True}}},
        {"task": TASK | {"stop": {"grace": "1m"}}},
        {"restart": {"when": "on-failure"}},
        {"update": {"canaries": 1, "order": "start-first"}},
        {"placement": {"constraints": ["node.os == linux"], "maxPerNode": 1}},
    ],
    ids=str,
)
def test_a_task_keeps_all_that_it_holds(world, change):
    world.deploy(replicas=3, task=TASK)
    before = identities(world)
    world.deploy(replicas=3, **{"task": TASK} | change)
    assert (identities(world), world.versions()) == (before, [2, 2, 2])
    assert len(world.fleet.started) == 3


def test_it_keeps_to_parallelism_and_pause(world):
    world.deploy(replicas=3)
    world.apply(replicas=3, restart={"delay": "2s"})
    assert world.versions() == [2, 1, 1]
    world.wait("6s")
    world.rollout("pause")
    world.wait("1h")
    assert (world.versions(), world.deployment().status.state) == ([2, 2, 1], "running")
    world.rollout("resume")
    world.wait("6s")
    assert world.deployment().status.state == "successful"


@pytest.mark.parametrize("min_healthy", ["0s", "5s"])
def test_a_wrong_check_stops_at_the_first_task_however_long_that_had_been_ready(world, min_healthy):
    update = {"minHealthy": min_healthy}
    world.deploy(replicas=3, update=update)
    world.wait("1h")
    others = identities(world)[1:]
    world.apply(replicas=3, update=update, task={"check": {"command": ["false"]}})
    world.wait("6s")
    assert world.versions() == [2, 1, 1]
    world.crash(1)
    assert world.deployment(version=2).status.state == "failed"
    world.wait("1m")
    assert (identities(world)[1:], world.status().health) == (others, "healthy")


def test_only_tasks_whose_node_fails_the_new_rules_are_replaced(world):
    world.deploy(replicas=3)
    before = identities(world)
    world.deploy(replicas=3, placement={"constraints": ["node.name != node-1"]})
    assert identities(world)[1:] == before[1:]
    assert world.task(1).node != "node-1"


def test_a_lower_max_per_node_moves_only_the_surplus():
    world = World(nodes=1)
    world.deploy(replicas=3)
    world.add_node("node-2")
    world.deploy(replicas=3, placement={"maxPerNode": 2}, update={"parallelism": 3})
    assert [task.node for task in world.live()] == ["node-1", "node-1", "node-2"]
    assert len(world.fleet.started) == 4


def test_a_fenced_tasks_stop_settings_never_change_in_place(world):
    fence = {"policy": "fence", "after": "1m"}
    world.deploy(disconnect=fence)
    world.deploy(disconnect=fence, task={"stop": {"grace": "1s"}})
    assert len(world.fleet.started) == 2
