"""Two machines with one node's identity, and one machine that restarts."""

import pytest

from covey.schemas.objects.node import ConditionType

LEASE = 30


def fenced_plane(start_plane, seed=0):
    """Returns it with the machine that runs the fenced task."""
    plane = start_plane(2, seed)
    plane.fence(f"{LEASE}s")
    plane.run(5)
    [task] = plane.tasks()
    return plane, plane.machines[task.node]


def boot_copy(machine):
    copy = machine.clone()
    copy.lose_power()
    copy.start_agent()
    return copy


def clashes(plane, machine):
    conditions = plane.node(machine.name).conditions
    return [each.message for each in conditions if each.type is ConditionType.CLONED]


@pytest.mark.parametrize("change", [False, True])
def test_a_copy_is_refused_and_named_for_as_long_as_the_original_is_heard(start_plane, change):
    plane, original = fenced_plane(start_plane)
    before, copy = plane.alive(), boot_copy(original)
    for _ in range(3):
        if change:
            plane.new_dispatcher()
        plane.run(40)
        assert plane.alive(original) == plane.alive() == plane.listed() == before
        assert "is being refused" in clashes(plane, original)[0]
    copy.kill_agent()
    plane.run(10)
    assert not clashes(plane, original)


@pytest.mark.parametrize("silent", ["the original", "both"])
def test_a_short_silence_does_not_hand_the_node_to_a_refused_copy(start_plane, silent):
    plane, original = fenced_plane(start_plane)
    before, copy = plane.alive(), boot_copy(original)
    plane.run(5)
    original.cut_off, copy.cut_off = True, silent == "both"
    plane.run(7)
    copy.cut_off = False
    plane.run(2)
    original.cut_off = False
    plane.run(60)
    assert plane.alive(original) == plane.listed() == before


@pytest.mark.parametrize("refused_first", [False, True])
@pytest.mark.parametrize("change_at", [None, 0, 2, 4, 8, 17])
def test_a_copy_cannot_end_the_lease_of_an_original_that_is_cut_off(
    start_plane, refused_first, change_at
):
    plane, original = fenced_plane(start_plane)
    before, _ = plane.alive(), boot_copy(original)
    plane.run(5 if refused_first else 0)
    original.cut_off = True
    for second in range(LEASE - 4):
        if second == change_at:
            plane.new_dispatcher()
        plane.run(1)
        assert plane.alive() == before
    plane.run(45)
    after = plane.alive()
    assert len(after) == 1 and after != before
    original.cut_off = False
    plane.run(30)
    assert plane.alive() == after
    assert clashes(plane, original)


@pytest.mark.parametrize("seed", range(10))
def test_of_two_running_copies_one_stops_its_fenced_task_and_the_other_goes_on(start_plane, seed):
    plane, original = fenced_plane(start_plane, seed)
    before = plane.alive()
    plane.clock.fault_rate = 1e-9  # Messages take random times.
    plane.run(plane.clock.random.random() * 3)
    original.clone()
    plane.run(6)
    assert plane.alive() == before
    plane.run(2 * LEASE)
    assert plane.alive() == plane.listed() == before
    assert clashes(plane, original)


def test_the_copy_that_stopped_its_task_cannot_end_the_others_lease(start_plane):
    plane, original = fenced_plane(start_plane)
    before, copy = plane.alive(), original.clone()
    plane.run(10)
    holder, refused = (original, copy) if plane.alive(original) else (copy, original)
    holder.cut_off = True
    refused.kill_agent()
    refused.start_agent()
    plane.run(LEASE - 4)
    assert plane.alive() == before
    plane.run(15)
    assert len(plane.alive()) == 1 and plane.alive() != before


def test_a_snapshot_from_an_earlier_session_is_refused(start_plane):
    plane, original = fenced_plane(start_plane)
    before, copy = plane.alive(), original.clone()
    copy.cut_off = True
    plane.new_dispatcher()
    plane.run(15)
    copy.cut_off = False
    plane.run(10)
    assert plane.alive(original) == plane.alive() == before
    assert clashes(plane, original)


@pytest.mark.parametrize("beside_a_copy", [False, True])
def test_a_restarted_agent_is_back_at_once_and_keeps_its_task(start_plane, beside_a_copy):
    plane, machine = fenced_plane(start_plane)
    before = plane.alive()
    if beside_a_copy:
        boot_copy(machine)
        plane.run(5)
    machine.kill_agent()
    machine.start_agent()
    plane.run(1.1)
    assert plane.leader("dispatcher").sessions.session(machine.name).id == machine.session.id
    plane.run(2 * LEASE)
    assert plane.alive(machine) == plane.listed() == before


def test_a_task_that_crashed_while_its_agent_restarted_is_replaced_without_a_wait(start_plane):
    plane, machine = fenced_plane(start_plane)
    machine.kill_agent()
    machine.crash(*machine.runs.values())
    machine.start_agent()
    plane.run(10)
    assert len(plane.alive()) == 1


def test_a_rebooted_machine_is_back_in_seconds_and_only_its_fenced_task_waits(start_plane):
    plane = start_plane(1)
    plane.fence(f"{LEASE}s")
    plane.apply("plain")
    [machine] = plane.machines.values()
    machine.lose_power()
    machine.start_agent()
    plane.run(10)
    assert [name.split("-")[0] for name in plane.alive()] == ["plain"]
    assert (plane.node("node-1").state, plane.service().status.lost) == ("ready", 1)
    plane.run(LEASE)
    assert (len(plane.alive()), plane.node("node-1").earlier_leases) == (2, {})
