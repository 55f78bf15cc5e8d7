"""After a failover, a fenced task waits out the longest lease that may have been granted."""

import pytest

from covey.schemas import Task


def forget_since(plane, commits):
    plane.store.fail_over(len(plane.store.log) - commits)


def restart_everything_but(plane, machine):
    plane.new_dispatcher()
    for other in plane.machines.values():
        if other is not machine:
            other.kill_agent()
            other.start_agent()


def holder(plane):
    [machine] = [each for each in plane.machines.values() if plane.alive(each)]
    return machine


def assert_replaced_only_after(plane, seconds):
    before = plane.alive()
    plane.run(seconds)
    assert plane.alive() == before
    plane.run(30)
    assert len(plane.alive()) == 1 and plane.alive() != before


def test_shortening_the_lease_does_not_shorten_the_hold_for_a_forgotten_placement(start_plane):
    plane = start_plane(2)
    commits = len(plane.store.log) + 1  # The service itself is kept.
    plane.fence("90s")
    machine = holder(plane)
    machine.cut_off = True
    forget_since(plane, commits)
    plane.crash(plane.leader("scheduler"))
    restart_everything_but(plane, machine)
    plane.fence("5s", placement={"constraints": [f"node.name != {machine.name}"]})
    assert_replaced_only_after(plane, 80)


@pytest.mark.parametrize("remembered_by", ["the dispatcher", "another node"])
def test_the_hold_covers_a_version_that_the_store_forgot(start_plane, remembered_by):
    plane = start_plane(2)
    commits = len(plane.store.log)
    plane.fence("90s")
    machine = holder(plane)
    machine.cut_off = True
    if remembered_by == "another node":
        plane.new_dispatcher()
    else:
        [other] = [each for each in plane.machines.values() if each is not machine]
        other.kill_agent()
        plane.clock.after(5, other.start_agent)
    forget_since(plane, commits)
    plane.fence("5s", placement={"constraints": [f"node.name != {machine.name}"]})
    plane.run(20)
    plane.new_dispatcher()
    assert_replaced_only_after(plane, 60)


def test_a_long_lease_from_well_before_or_of_another_service_holds_nothing(start_plane):
    plane = start_plane(2)
    plane.fence("1h", name="other")
    plane.fence("1h")
    plane.run(5)
    plane.fence("5s")
    plane.run(20)
    forget_since(plane, len(plane.store.log))
    plane.fence("5s", replicas=2)
    plane.run(30)
    assert plane.service().status.ready == 2


def test_an_update_during_the_hold_stops_nothing_until_the_new_task_may_start(start_plane):
    plane = start_plane(2)
    plane.fence("30s")
    before = plane.alive()
    forget_since(plane, len(plane.store.log))
    plane.run(5)
    plane.fence("30s", task={"env": {"NEW": "1"}})
    plane.run(25)
    assert plane.alive() == before
    [staged] = [task for task in plane.view.all(Task).values() if task.staged]
    assert "every lease that another copy may hold" in staged.status.reason
    plane.run(15)
    assert plane.alive() == [staged.metadata.name]
