"""Each filter refuses what it should, and says so with the numbers."""

import pytest

from covey.controllers.scheduler.place import DETAILED_SLOTS
from covey.schemas import Availability, NodeState, TaskState
from covey.schemas.objects.task import Cause
from tests.support.controllers.fleet import needing

GI = 2**30


def pending_reason(task):
    assert task.placement is None and task.status.state is TaskState.PENDING
    return task.status.cause, task.status.reason


def test_an_empty_cluster_says_so_until_a_node_joins(fleet):
    [task] = fleet.deploy()
    assert pending_reason(task) == (Cause.NO_NODE, "The cluster has no nodes.")
    fleet.nodes(1)
    assert fleet.settled(task).node == "node-1"


def test_closed_nodes_are_told_apart(fleet):
    cordoned, draining, *down = fleet.nodes(4)
    fleet.edit(cordoned, "spec", availability=Availability.CORDONED)
    fleet.edit(draining, "spec", availability=Availability.DRAINING)
    for node in down:
        fleet.edit(node, "status", state=NodeState.DOWN)
    assert pending_reason(*fleet.deploy()) == (
        Cause.NO_NODE,
        "It needs a node that takes new tasks; "
        "node-1 is cordoned, 2 nodes are down and node-2 is draining.",
    )


def test_a_missing_driver_is_named(fleet):
    fleet.edit(fleet.node("node-1"), "status", drivers=("docker",))
    expected = (
        "It needs the process driver; node-1 lacks it. Start an agent with `--allow process`."
    )
    assert pending_reason(*fleet.deploy()) == (Cause.DRIVER, expected)


@pytest.mark.parametrize(
    ("spec", "cause", "reason"),
    [
        (
            {"task": needing(cpu=4.5)},
            Cause.CPU,
            "It needs 4.5 cores of CPU; the most free is 4 cores, on node-2.",
        ),
        (
            {"task": needing(memory=8 * GI + 1)},
            Cause.MEMORY,
            "It needs 8Gi of memory; the most free is slightly less, on node-2.",
        ),
        (
            {"task": needing(disk="1Ti")},
            Cause.DISK,
            "It needs 1Ti of disk; the most free is 100Gi, on node-2.",
        ),
        (
            {"placement": {"constraints": ["node.labels.zone == a"]}},
            Cause.CONSTRAINT,
            "It needs a node where node.labels.zone == a; 2 nodes do not match.",
        ),
        (
            {"placement": {"constraints": ["node.name != node-1", "node.os != linux"]}},
            Cause.CONSTRAINT,
            "It needs a node where node.name != node-1 and node.os != linux; "
            'node-1 fails "node.name != node-1" and node-2 fails "node.os != linux".',
        ),
        (
            {"task": needing(ports={"http": {"host": 80}}), "replicas": 3},
            Cause.PORT,
            "It needs host port 80/tcp; 2 nodes have port 80 in use.",
        ),
        (
            {"placement": {"maxPerNode": 2}, "replicas": 5},
            Cause.MAX_PER_NODE,
            "It needs a node below its maxPerNode of 2; 2 nodes have reached it.",
        ),
    ],
)
def test_a_refusal_gives_the_need_and_the_shortfall(fleet, spec, cause, reason):
    fleet.node("node-1", cpu=1, memory="1Gi", disk="1Gi")
    fleet.node("node-2")
    *placed, last = fleet.deploy(**spec)
    assert all(task.placement for task in placed)
    assert pending_reason(last) == (cause, reason)


def test_mixed_causes_give_the_nearest_miss_and_count_the_rest(fleet):
    down, *_ = fleet.nodes(3, cpu=1)
    fleet.edit(down, "status", state=NodeState.DOWN)
    fleet.node("node-4", memory="2.5Gi")
    assert pending_reason(*fleet.deploy(task=needing(cpu=2, memory="4Gi"))) == (
        Cause.MEMORY,
        "It needs 4Gi of memory; the most free is 2.5Gi, on node-4. "
        "Of the rest, 2 nodes are short of CPU and node-1 is down.",
    )


def test_fractions_of_a_core_add_up_exactly(fleet):
    fleet.nodes(1, cpu=0.3)
    fleet.deploy(replicas=4, task=needing(cpu=0.1))
    assert fleet.spread() == [3]


def test_a_node_that_shrank_still_takes_a_task_that_reserves_nothing(fleet):
    fleet.nodes(1, memory="1Gi")
    fleet.running("db", on="node-1", memory=2 * GI)
    assert fleet.deploy()[0].node == "node-1"


def test_a_stopping_task_counts_towards_max_per_node(fleet):
    fleet.nodes(1)
    old = fleet.retire(fleet.running(on="node-1", slot=7))
    [task] = fleet.deploy(placement={"maxPerNode": 1})
    assert pending_reason(task)[0] is Cause.MAX_PER_NODE
    fleet.finish(old)
    assert fleet.settled(task).node == "node-1"


def test_a_task_never_joins_its_stopping_predecessor_and_holds_up_no_other_slot(fleet):
    fleet.nodes(1)
    old = fleet.retire(fleet.running(on="node-1", slot=1))
    first, second = fleet.deploy(replicas=2)
    assert second.node == "node-1"
    assert pending_reason(first) == (
        Cause.PREDECESSOR,
        "It waits for its slot's earlier task, web.1, to exit on node-1; "
        "no other node can take it.",
    )
    fleet.finish(old)
    assert fleet.settled(first).node == "node-1"


def test_the_numbers_follow_the_node_that_they_quote(fleet):
    fleet.node("node-1.example", memory="3Gi")
    [task] = fleet.deploy(task=needing(memory="4Gi"))
    [other] = fleet.deploy("db", task=needing(memory="1Gi"))
    assert "the most free is 2Gi" in fleet.latest(task).status.reason
    fleet.finish(other)
    assert "the most free is 3Gi" in fleet.settled(task).status.reason


def test_the_quoted_node_is_stored_and_only_a_placement_there_wakes_the_task(fleet):
    fleet.node("node-1", cpu=2)
    fleet.node("node-2", cpu=3)
    [task] = fleet.deploy(task=needing(cpu=4))
    assert task.status.closest_node == "node-2"
    fleet.edit(task, "status", reason="Worded by another release.")
    fleet.running("db", on="node-1", cpu=1)
    assert task.version_key not in [key.version for key in fleet.woken]
    fleet.running("db", on="node-2", slot=2, cpu=2.5)
    assert fleet.settled(task).status.closest_node == "node-1"


def test_a_task_that_was_stored_without_its_quoted_node_is_still_woken(fleet):
    fleet.nodes(1, cpu=3)
    [task] = fleet.deploy(task=needing(cpu=4))
    fleet.edit(task, "status", closest_node=None)
    fleet.restart()
    assert fleet.settled(task).status == task.status
    fleet.running("db", on="node-1", cpu=1)
    assert "the most free is 2 cores" in fleet.settled(task).status.reason


def test_a_reason_follows_a_placement_on_a_node_that_it_does_not_quote(fleet):
    fleet.node("node-1", memory="4Gi", disk="2Gi")
    fleet.node("node-2", memory="4Gi", disk="1Gi")
    [task] = fleet.deploy(task=needing(memory="2Gi", disk="3Gi"))
    fleet.running("db", on="node-2", memory=3 * 2**30)
    assert "node-2 is short of memory" in fleet.settled(task).status.reason


def test_only_the_lowest_slots_carry_numbers_and_the_next_moves_up(fleet):
    fleet.nodes(1)
    tasks = fleet.deploy(replicas=DETAILED_SLOTS + 1, task=needing(memory="9Gi"))
    generic = "It needs 9Gi of memory, and waits behind lower slots that fit nowhere."
    assert pending_reason(tasks[-1]) == (Cause.MEMORY, generic)
    fleet.delete(tasks[0])
    assert pending_reason(fleet.settled(tasks[-1])) == pending_reason(tasks[0])


def test_a_reason_without_numbers_is_replaced_once_it_is_untrue(fleet):
    last = fleet.deploy(replicas=DETAILED_SLOTS + 1, task=needing(memory="9Gi"))[-1]
    fleet.nodes(1)
    assert pending_reason(fleet.settled(last))[0] is Cause.MEMORY
