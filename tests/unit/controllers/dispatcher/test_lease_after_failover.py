"""After a failover, a fenced task waits out the longest lease that may have been granted."""

import pytest

from covey.schemas import Task


def forget_since(region, commits):
    region.store.fail_over(len(region.store.log) - commits)


def restart_everything_but(region, machine):
    region.new_dispatcher()
    for other in region.machines.values():
        if other is not machine:
            other.kill_agent()
            other.start_agent()


def holder(region):
    [machine] = [each for each in region.machines.values() if region.alive(each)]
    return machine


def assert_replaced_only_after(region, seconds):
    before = region.alive()
    region.run(seconds)
    assert region.alive() == before
    region.run(30)
    assert len(region.alive()) == 1 and region.alive() != before


def test_shortening_the_lease_does_not_shorten_the_hold_for_a_forgotten_placement(start_region):
    region = start_region(2)
    commits = len(region.store.log) + 1  # The service itself is kept.
    region.fence("90s")
    machine = holder(region)
    machine.cut_off = True
    forget_since(region, commits)
    region.crash(region.leader("scheduler"))
    restart_everything_but(region, machine)
    region.fence("5s", placement={"constraints": [f"node.name != {machine.name}"]})
    assert_replaced_only_after(region, 80)


@pytest.mark.parametrize("remembered_by", ["the dispatcher", "another node"])
def test_the_hold_covers_a_version_that_the_store_forgot(start_region, remembered_by):
    region = start_region(2)
    commits = len(region.store.log)
    region.fence("90s")
    machine = holder(region)
    machine.cut_off = True
    if remembered_by == "another node":
        region.new_dispatcher()
    else:
        [other] = [each for each in region.machines.values() if each is not machine]
        other.kill_agent()
        region.clock.after(5, other.start_agent)
    forget_since(region, commits)
    region.fence("5s", placement={"constraints": [f"node.name != {machine.name}"]})
    region.run(20)
    region.new_dispatcher()
    assert_replaced_only_after(region, 60)


def test_a_long_lease_from_well_before_or_of_another_service_holds_nothing(start_region):
    region = start_region(2)
    region.fence("1h", name="other")
    region.fence("1h")
    region.run(5)
    region.fence("5s")
    region.run(20)
    forget_since(region, len(region.store.log))
    region.fence("5s", replicas=2)
    region.run(30)
    assert region.service().status.ready == 2


def test_an_update_during_the_hold_stops_nothing_until_the_new_task_may_start(start_region):
    region = start_region(2)
    region.fence("30s")
    before = region.alive()
    forget_since(region, len(region.store.log))
    region.run(5)
    region.fence("30s", task={"env": {"NEW": "1"}})
    region.run(25)
    assert region.alive() == before
    [staged] = [task for task in region.view.all(Task).values() if task.staged]
    assert "every lease that another copy may hold" in staged.status.reason
    region.run(15)
    assert region.alive() == [staged.metadata.name]
