"""Which tasks are the scheduler's, what it writes, and what wakes it."""

import pytest

from covey.bus.store.commit import Guard
from covey.controllers.runtime.decision import BATCH_OBJECTS
from covey.schemas import Availability, Desired, Node, NodeState, Task, TaskState
from covey.schemas.objects.task import Cause, Placement, TaskStatus
from tests.support.controllers.fleet import needing
from tests.support.objects import START


def test_a_placement_records_all_that_the_task_holds(fleet):
    fleet.nodes(1)
    ports = {"http": {"host": 80}, "dns": {"host": 53, "protocol": "udp"}}
    [task] = fleet.deploy(task=needing(cpu="250m", memory=1000, disk=2000, ports=ports))
    assert task.status == TaskStatus(state=TaskState.ASSIGNED)
    assert task.placement == Placement(
        node="node-1",
        ports={"http": 80, "dns": 53},
        udp=("dns",),
        cpu=0.25,
        memory=1000,
        disk=2000,
        at=START,
    )


def test_a_placement_guards_what_it_read_and_leaves_the_spec_alone(fleet):
    fleet.nodes(1)
    fleet.version()
    task = fleet.task(slot=1)
    [key] = fleet.woken
    decision = fleet.decide("scheduler", key)
    assert decision.changes[0].new.spec is task.spec
    assert set(decision.guards) == {
        Guard(Task, task.metadata.key, "spec"),
        *(Guard(Node, "node-1", part) for part in ("metadata", "spec", "status")),
    }


def test_a_decision_stops_when_full_and_takes_lower_slots_first(fleet):
    fleet.nodes(2)
    fleet.version()
    for slot in range(BATCH_OBJECTS + 50, 0, -1):
        fleet.task(slot=slot)
    [key] = fleet.woken
    slots = [change.new.slot for change in fleet.decide("scheduler", key).changes]
    assert slots == list(range(1, BATCH_OBJECTS + 1))
    fleet.settle()
    assert sum(fleet.spread()) == BATCH_OBJECTS + 50


def test_a_standby_task_is_left_alone_until_it_is_wanted_running(fleet):
    fleet.nodes(1)
    fleet.version()
    task = fleet.task(slot=1, desired=Desired.STANDBY)
    assert fleet.settled(task) is task
    fleet.edit(task, "spec", desired=Desired.RUNNING)
    assert fleet.settled(task).node == "node-1"


@pytest.mark.parametrize("desired", [Desired.SHUTDOWN, Desired.REMOVE])
def test_a_superseded_task_that_fit_nowhere_ends_at_once(fleet, desired):
    fleet.nodes(1)
    [task] = fleet.deploy(task=needing(memory="1Ti"))
    fleet.edit(task, "spec", desired=desired)
    ended = fleet.settled(task)
    assert (ended.status.state, ended.status.finished_at) == (TaskState.STOPPED, START)
    assert ended.status.reason == "it was no longer wanted before it had a node"
    assert ended.placement is None and ended.status.cause is None


def test_an_unwanted_task_ends_even_if_its_version_is_gone(fleet):
    assert fleet.settled(fleet.task(slot=1, desired=Desired.REMOVE)).finished


def test_a_placed_task_is_not_the_schedulers_to_stop(fleet):
    fleet.nodes(1)
    [task] = fleet.deploy()
    fleet.retire(task)
    assert not fleet.woken


def test_a_task_says_that_its_version_is_missing_and_is_placed_when_it_appears(fleet):
    fleet.nodes(1)
    task = fleet.settled(fleet.task(slot=1))
    assert task.placement is None
    assert task.status.reason == f"Its version, {task.version_key}, is not stored."
    fleet.version()
    assert fleet.settled(task).node == "node-1"


def test_a_task_whose_version_moved_while_it_waited_starts_when_its_node_returns(fleet):
    _, only = fleet.nodes(2)
    fleet.edit(only, "status", state=NodeState.DOWN)
    rules = {"constraints": ["node.name == node-2"]}
    [task] = fleet.deploy(placement=rules)
    fleet.version(number=2, placement=rules)
    fleet.edit(task, "spec", version=2)
    assert fleet.settled(task).status.cause is Cause.NO_NODE
    fleet.edit(only, "status", state=NodeState.READY)
    assert fleet.settled(task).node == "node-2"


@pytest.mark.parametrize("free", ["finish", "delete"])
def test_with_room_for_one_of_two_the_other_is_placed_when_the_first_is_gone(fleet, free):
    fleet.nodes(1, memory="6.5Gi")
    first, second = fleet.deploy(replicas=2, task=needing(memory="4Gi"))
    assert second.status.reason == "It needs 4Gi of memory; the most free is 2.5Gi, on node-1."
    fleet.retire(first)
    fleet.edit(first, "status", lost=True)
    fleet.restart()
    assert fleet.settle() == []
    getattr(fleet, free)(first)
    assert fleet.settled(second).status == TaskStatus(state=TaskState.ASSIGNED)


@pytest.mark.parametrize(
    ("part", "field", "obstacle"),
    [
        ("metadata", "labels", {}),
        ("spec", "availability", Availability.CORDONED),
        ("status", "state", NodeState.DOWN),
        ("status", "drivers", ()),
    ],
)
def test_a_global_task_is_tried_again_when_any_part_of_its_node_changes(
    fleet, part, field, obstacle
):
    _, late = fleet.nodes(2, labels={"role": "edge"})
    fleet.edit(late, part, **{field: obstacle})
    fleet.version(mode="global", placement={"constraints": ["node.labels.role == edge"]})
    task = fleet.task(node="node-2")
    assert "node-2" in fleet.settled(task).status.reason
    assert fleet.spread() == [0, 0]
    fleet.put(late)
    assert fleet.settled(task).node == "node-2"


def test_a_global_task_waits_for_room_on_its_own_node(fleet):
    fleet.nodes(2)
    elsewhere = fleet.running("db", on="node-1", slot=1)
    hog = fleet.running("db", on="node-2", slot=2, memory=7 * 2**30)
    fleet.version(mode="global", task=needing(memory="2Gi"))
    task = fleet.task(node="node-2")
    assert fleet.settled(task).status.reason == "It needs 2Gi of memory; node-2 has 1Gi free."
    fleet.finish(elsewhere)
    fleet.node("node-3")
    assert not fleet.woken
    fleet.finish(hog)
    assert fleet.settled(task).node == "node-2"


def test_a_global_task_waits_for_a_node_that_is_not_there(fleet):
    fleet.nodes(1)
    fleet.version(mode="global")
    task = fleet.task(node="node-9")
    assert fleet.settled(task).status.reason == "Its node, node-9, is not in the cluster."
    fleet.node("node-9")
    assert fleet.settled(task).node == "node-9"


def test_what_cannot_matter_wakes_nothing(fleet):
    fleet.nodes(1)
    [other, ended] = fleet.deploy("db", replicas=2)
    fleet.finish(ended)
    fleet.deploy(task=needing(memory="1Ti"))
    fleet.edit(other, "status", state=TaskState.RUNNING, ready=True)
    fleet.edit(other, "spec", version=2)
    fleet.retire(other)
    fleet.delete(ended)
    fleet.version("db", number=2)
    assert not fleet.woken


def test_an_exit_does_not_wake_a_task_that_no_node_is_eligible_for(fleet):
    fleet.nodes(1)
    [other] = fleet.deploy("db")
    fleet.deploy(placement={"constraints": ["node.os == plan9"]})
    fleet.finish(other)
    assert not fleet.woken


def test_owners_of_two_kinds_with_one_name_share_no_slot_and_no_count(fleet):
    fleet.nodes(1)
    fleet.retire(fleet.running("web", on="node-1", slot=1))
    fleet.version("web", kind="Run", placement={"maxPerNode": 1})
    assert fleet.settled(fleet.task("web", kind="Run", slot=1)).node == "node-1"


def test_a_task_of_another_kind_of_owner_is_refused_named_volumes(fleet):
    fleet.nodes(1)
    fleet.version(kind="Run", task={"volumes": [{"name": "data", "path": "data"}]})
    task = fleet.settled(fleet.task(kind="Run", slot=1))
    assert task.placement is None
    assert task.status.reason == "Only the tasks of a service can have named volumes."
