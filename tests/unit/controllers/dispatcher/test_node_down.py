"""When every node goes silent, the control plane is the suspect."""

import pytest

from covey.controllers.domain.alarms import presumed_up
from covey.schemas import TaskState


def fall_silent(region, *names):
    """Their last heartbeats are as far apart as they can be."""
    for name in names or region.machines:
        region.cut(name)
        region.run(1.4)


@pytest.mark.parametrize("nodes", [2, 3])
@pytest.mark.parametrize("seconds", [11, 13, 20, 100])
@pytest.mark.parametrize("apart", [0.5, 5])
def test_no_task_or_address_is_lost_to_a_silence_of_all(start_region, nodes, seconds, apart):
    region = start_region(nodes)
    region.apply(replicas=12)
    before = region.alive()
    fall_silent(region)
    for _ in range(seconds * 2):
        region.run(0.5)
        assert region.listed() == before
    if seconds >= 20:
        assert (region.service().status.lost, region.service().status.ready) == (12, 0)
        assert presumed_up(region.view) == list(region.machines)
    for name in region.machines:
        region.heal(name)
        region.run(apart)
        assert region.listed() == before
    region.run(60)
    assert region.alive() == region.listed() == before
    assert (region.service().status.health, presumed_up(region.view)) == ("healthy", [])


@pytest.mark.parametrize("change", [None, "during", "after"])
def test_a_node_that_stays_away_gets_one_fresh_timeout(start_region, change):
    region = start_region(3)
    region.apply(replicas=3)
    before, away = region.alive(), region.alive(region.machines["node-3"])
    fall_silent(region)
    region.run(20)
    if change == "during":
        region.new_dispatcher()
    region.run(60)
    region.heal("node-1", "node-2")
    region.run(5)
    if change == "after":
        region.new_dispatcher()
    region.run(9)
    assert region.alive() == region.listed() == before
    region.run(25)
    assert len(region.listed()) == 3
    assert set(before) - set(region.listed()) == set(away)
    assert not presumed_up(region.view)


def test_a_node_that_was_already_down_is_not_presumed_up(start_region):
    region = start_region(3)
    region.apply(replicas=3)
    region.cut("node-3")
    region.run(18)
    moved = region.listed()
    assert (len(moved), len(region.alive())) == (3, 4)
    fall_silent(region, "node-1", "node-2")
    region.run(30)
    assert (region.listed(), presumed_up(region.view)) == (moved, ["node-1", "node-2"])


def test_a_task_that_was_not_ready_is_not_listed(start_region):
    region = start_region(2)
    region.apply(replicas=2)
    machine = region.machines["node-1"]
    [run] = machine.runs.values()
    machine._report(run, TaskState.RUNNING, ready=False)
    region.run(1)
    fall_silent(region)
    region.run(30)
    assert region.listed() == region.alive(region.machines["node-2"])


def test_the_only_node_is_simply_down_and_keeps_its_task_when_it_returns(start_region):
    region = start_region(1)
    region.apply()
    before = region.alive()
    region.cut()
    region.run(30)
    assert (region.listed(), presumed_up(region.view)) == ([], [])
    region.heal()
    region.run(10)
    assert region.listed() == before


def test_a_fence_still_ends_its_task_and_frees_the_slot(start_region):
    region = start_region(2)
    region.fence("20s")
    [task] = region.tasks()
    fall_silent(region)
    region.run(30)
    assert region.alive() == region.listed() == []
    region.heal(*region.machines.keys() - {task.node})
    region.run(8)
    assert len(region.alive()) == 1


def test_a_reason_stops_quoting_a_silence_once_the_node_is_back(start_region):
    """The node's return is a commit of its own if its agent has more to report than fits."""
    region = start_region(2)
    region.apply(replicas=2, disconnect={"policy": "wait", "after": "1h"})
    region.cut("node-1")
    region.run(20)
    assert "went silent at" in region.service().status.reason
    region.machines["node-1"].reports = list
    region.machines["node-1"].assign = lambda *assigned: None
    region.heal()
    region.run(10)
    assert (region.node("node-1").state, region.service().status.lost) == ("ready", 1)
    assert "went silent at" not in region.service().status.reason
