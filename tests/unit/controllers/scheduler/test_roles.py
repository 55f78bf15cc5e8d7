"""`node.role`: a node's label `role`, and `worker` without one."""

from collections import Counter

import pytest


def where(constraint):
    return {"constraints": [f"node.role {constraint}"]}


@pytest.mark.parametrize(
    ("constraint", "nodes"),
    [
        ("== manager", {"node-2"}),
        ("== worker", {"node-1", "node-3"}),
        ("!= manager", {"node-1", "node-3"}),
        ("!= worker", {"node-2"}),
    ],
)
def test_a_node_without_the_label_is_a_worker(world, constraint, nodes):
    world.label("node-2", role="manager")
    world.deploy(replicas=4, placement=where(constraint))
    assert {task.node for task in world.live()} == nodes


def test_tasks_spread_over_roles(world):
    world.label("node-2", role="manager")
    world.deploy(replicas=8, placement={"spread": ["node.role"]})
    assert Counter(task.node for task in world.live()) == {"node-1": 2, "node-2": 4, "node-3": 2}


@pytest.mark.parametrize("mode", ["replicated", "global"])
@pytest.mark.parametrize("constraint", ["== manager", "!= worker"])
def test_a_service_that_needs_a_manager_says_how_to_make_one(world, mode, constraint):
    world.apply(mode=mode, placement=where(constraint))
    assert "`covey node label NODE role=manager`" in world.status().reason
    world.label("node-3", role="manager")
    assert [task.node for task in world.live()] == ["node-3"]
