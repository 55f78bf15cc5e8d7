"""`restart.window`, within which restarts count towards `attempts`."""

import pytest

from tests.support.controllers.world import World

RESTART = {"attempts": 2, "window": "1m", "delay": "1s", "maxDelay": "1s"}


def crashing(gaps, **restart):
    world = World()
    world.deploy(restart=RESTART | restart)
    for gap in gaps:
        world.wait(f"{gap}s")
        world.crash(1)
    return world


@pytest.mark.parametrize(
    ("gaps", "gives_up"),
    [([5, 5], False), ([5, 5, 5], True), ([31] * 8, False), ([5, 50, 15, 40], True)],
)
def test_only_the_restarts_in_the_window_before_a_crash_count(gaps, gives_up):
    assert bool(crashing(gaps).status().gave_up) == gives_up


def test_without_a_window_all_restarts_count():
    assert crashing([300] * 3, window=None).status().gave_up


def test_the_record_stays_small_and_the_total_goes_on():
    world = crashing([31] * 8)
    assert (len(world.task(1).spec.restarts.recent), world.status().restarts) == (2, 8)


def test_a_slot_that_gave_up_stays_empty_until_the_next_apply():
    world = crashing([70, 70, 5, 5])
    world.wait("1h")
    assert world.wanted() == []
    assert "its 2 restart attempts within 1m are used up" in world.status().reason
    world.apply(restart=RESTART)
    assert world.status().ready == 1
