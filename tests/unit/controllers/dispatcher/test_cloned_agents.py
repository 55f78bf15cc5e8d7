"""Two machines with one node's identity, and one machine that restarts."""

import pytest

from covey.schemas.objects.node import ConditionType

LEASE = 30


def fenced_plane(start_region, seed=0):
    """Returns it with the machine that runs the fenced task."""
    region = start_region(2, seed)
    region.fence(f"{LEASE}s")
    region.run(5)
    [task] = region.tasks()
    return region, region.machines[task.node]


def boot_copy(machine):
    copy = machine.clone()
    copy.lose_power()
    copy.start_agent()
    return copy


def clashes(region, machine):
    conditions = region.node(machine.name).conditions
    return [each.message for each in conditions if each.type is ConditionType.CLONED]


@pytest.mark.parametrize("change", [False, True])
def test_a_copy_is_refused_and_named_for_as_long_as_the_original_is_heard(start_region, change):
    region, original = fenced_plane(start_region)
    before, copy = region.alive(), boot_copy(original)
    for _ in range(3):
        if change:
            region.new_dispatcher()
        region.run(40)
        assert region.alive(original) == region.alive() == region.listed() == before
        assert "is being refused" in clashes(region, original)[0]
        assert (original.network.renewed_keys, copy.network.renewed_keys) == (0, 1)
    copy.kill_agent()
    region.run(10)
    assert not clashes(region, original)


@pytest.mark.parametrize("silent", ["the original", "both"])
def test_a_short_silence_does_not_hand_the_node_to_a_refused_copy(start_region, silent):
    region, original = fenced_plane(start_region)
    before, copy = region.alive(), boot_copy(original)
    region.run(5)
    original.cut_off, copy.cut_off = True, silent == "both"
    region.run(7)
    copy.cut_off = False
    region.run(2)
    original.cut_off = False
    region.run(60)
    assert region.alive(original) == region.listed() == before


@pytest.mark.parametrize("refused_first", [False, True])
@pytest.mark.parametrize("change_at", [None, 0, 2, 4, 8, 17])
def test_a_copy_cannot_end_the_lease_of_an_original_that_is_cut_off(
    start_region, refused_first, change_at
):
    region, original = fenced_plane(start_region)
    before, _ = region.alive(), boot_copy(original)
    region.run(5 if refused_first else 0)
    original.cut_off = True
    for second in range(LEASE - 4):
        if second == change_at:
            region.new_dispatcher()
        region.run(1)
        assert region.alive() == before
    region.run(45)
    after = region.alive()
    assert len(after) == 1 and after != before
    original.cut_off = False
    region.run(30)
    assert region.alive() == after
    assert clashes(region, original)


@pytest.mark.parametrize("seed", range(10))
def test_of_two_running_copies_one_stops_its_fenced_task_and_the_other_goes_on(start_region, seed):
    region, original = fenced_plane(start_region, seed)
    before = region.alive()
    region.clock.fault_rate = 1e-9  # Messages take random times.
    region.run(region.clock.random.random() * 3)
    original.clone()
    region.run(6)
    assert region.alive() == before
    region.run(2 * LEASE)
    assert region.alive() == region.listed() == before
    assert clashes(region, original)


def test_the_copy_that_stopped_its_task_cannot_end_the_others_lease(start_region):
    region, original = fenced_plane(start_region)
    before, copy = region.alive(), original.clone()
    region.run(10)
    holder, refused = (original, copy) if region.alive(original) else (copy, original)
    holder.cut_off = True
    refused.kill_agent()
    refused.start_agent()
    region.run(LEASE - 4)
    assert region.alive() == before
    region.run(15)
    assert len(region.alive()) == 1 and region.alive() != before


def test_a_snapshot_from_an_earlier_session_is_refused(start_region):
    region, original = fenced_plane(start_region)
    before, copy = region.alive(), original.clone()
    copy.cut_off = True
    region.new_dispatcher()
    region.run(15)
    copy.cut_off = False
    region.run(10)
    assert region.alive(original) == region.alive() == before
    assert clashes(region, original)


@pytest.mark.parametrize("beside_a_copy", [False, True])
def test_a_restarted_agent_is_back_at_once_and_keeps_its_task(start_region, beside_a_copy):
    region, machine = fenced_plane(start_region)
    before = region.alive()
    if beside_a_copy:
        boot_copy(machine)
        region.run(5)
    machine.kill_agent()
    machine.start_agent()
    region.run(1.1)
    assert region.leader("dispatcher").sessions.session(machine.name).id == machine.session.id
    region.run(2 * LEASE)
    assert region.alive(machine) == region.listed() == before


def test_a_task_that_crashed_while_its_agent_restarted_is_replaced_without_a_wait(start_region):
    region, machine = fenced_plane(start_region)
    machine.kill_agent()
    machine.crash(*machine.runs.values())
    machine.start_agent()
    region.run(10)
    assert len(region.alive()) == 1


def test_a_rebooted_machine_is_back_in_seconds_and_only_its_fenced_task_waits(start_region):
    region = start_region(1)
    region.fence(f"{LEASE}s")
    region.apply("plain")
    [machine] = region.machines.values()
    machine.lose_power()
    machine.start_agent()
    region.run(10)
    assert [name.split("-")[0] for name in region.alive()] == ["plain"]
    assert (region.node("node-1").state, region.service().status.lost) == ("ready", 1)
    region.run(LEASE)
    assert (len(region.alive()), region.node("node-1").earlier_leases) == (2, {})
