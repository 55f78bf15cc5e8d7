"""When every node goes silent, the control plane is the suspect."""

import pytest

from covey.controllers.domain.alarms import presumed_up
from covey.schemas import TaskState


def fall_silent(plane, *names):
    """Their last heartbeats are as far apart as they can be."""
    for name in names or plane.machines:
        plane.cut(name)
        plane.run(1.4)


@pytest.mark.parametrize("nodes", [2, 3])
@pytest.mark.parametrize("seconds", [11, 13, 20, 100])
@pytest.mark.parametrize("apart", [0.5, 5])
def test_no_task_or_address_is_lost_to_a_silence_of_all(start_plane, nodes, seconds, apart):
    plane = start_plane(nodes)
    plane.apply(replicas=12)
    before = plane.alive()
    fall_silent(plane)
    for _ in range(seconds * 2):
        plane.run(0.5)
        assert plane.listed() == before
    if seconds >= 20:
        assert (plane.service().status.lost, plane.service().status.ready) == (12, 0)
        assert presumed_up(plane.view) == list(plane.machines)
    for name in plane.machines:
        plane.heal(name)
        plane.run(apart)
        assert plane.listed() == before
    plane.run(60)
    assert plane.alive() == plane.listed() == before
    assert (plane.service().status.health, presumed_up(plane.view)) == ("healthy", [])


@pytest.mark.parametrize("change", [None, "during", "after"])
def test_a_node_that_stays_away_gets_one_fresh_timeout(start_plane, change):
    plane = start_plane(3)
    plane.apply(replicas=3)
    before, away = plane.alive(), plane.alive(plane.machines["node-3"])
    fall_silent(plane)
    plane.run(20)
    if change == "during":
        plane.new_dispatcher()
    plane.run(60)
    plane.heal("node-1", "node-2")
    plane.run(5)
    if change == "after":
        plane.new_dispatcher()
    plane.run(9)
    assert plane.alive() == plane.listed() == before
    plane.run(25)
    assert len(plane.listed()) == 3
    assert set(before) - set(plane.listed()) == set(away)
    assert not presumed_up(plane.view)


def test_a_node_that_was_already_down_is_not_presumed_up(start_plane):
    plane = start_plane(3)
    plane.apply(replicas=3)
    plane.cut("node-3")
    plane.run(18)
    moved = plane.listed()
    assert (len(moved), len(plane.alive())) == (3, 4)
    fall_silent(plane, "node-1", "node-2")
    plane.run(30)
    assert (plane.listed(), presumed_up(plane.view)) == (moved, ["node-1", "node-2"])


def test_a_task_that_was_not_ready_is_not_listed(start_plane):
    plane = start_plane(2)
    plane.apply(replicas=2)
    machine = plane.machines["node-1"]
    [run] = machine.runs.values()
    machine._report(run, TaskState.RUNNING, ready=False)
    plane.run(1)
    fall_silent(plane)
    plane.run(30)
    assert plane.listed() == plane.alive(plane.machines["node-2"])


def test_the_only_node_is_simply_down_and_keeps_its_task_when_it_returns(start_plane):
    plane = start_plane(1)
    plane.apply()
    before = plane.alive()
    plane.cut()
    plane.run(30)
    assert (plane.listed(), presumed_up(plane.view)) == ([], [])
    plane.heal()
    plane.run(10)
    assert plane.listed() == before


def test_a_fence_still_ends_its_task_and_frees_the_slot(start_plane):
    plane = start_plane(2)
    plane.fence("20s")
    [task] = plane.tasks()
    fall_silent(plane)
    plane.run(30)
    assert plane.alive() == plane.listed() == []
    plane.heal(*plane.machines.keys() - {task.node})
    plane.run(8)
    assert len(plane.alive()) == 1


def test_a_reason_stops_quoting_a_silence_once_the_node_is_back(start_plane):
    """The node's return is a commit of its own if its agent has more to report than fits."""
    plane = start_plane(2)
    plane.apply(replicas=2, disconnect={"policy": "wait", "after": "1h"})
    plane.cut("node-1")
    plane.run(20)
    assert "went silent at" in plane.service().status.reason
    plane.machines["node-1"].reports = list
    plane.machines["node-1"].assign = lambda *assigned: None
    plane.heal()
    plane.run(10)
    assert (plane.node("node-1").state, plane.service().status.lost) == ("ready", 1)
    assert "went silent at" not in plane.service().status.reason
