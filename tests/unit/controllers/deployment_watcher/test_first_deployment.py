"""`update.firstMinHealthy`."""

import pytest

UPDATE = {"firstMinHealthy": "0s", "minHealthy": "5s", "deadline": "1m"}


@pytest.mark.parametrize("seconds", [0, 2, 30])
def test_it_takes_the_place_of_min_healthy_only_at_first(world, seconds):
    update, began = UPDATE | {"firstMinHealthy": f"{seconds}s"}, world.now
    world.deploy(replicas=3, update=update)
    assert (world.now - began).seconds == seconds
    world.deploy(replicas=3, update=update, command="next")
    assert (world.now - began).seconds == seconds + 15


def test_an_early_crash_still_fails_a_later_update(world):
    world.deploy(update=UPDATE)
    world.apply(update=UPDATE, command="next")
    world.wait("2s")
    world.crash(1)
    assert "before it had been ready for 5s" in world.deployment(version=2).status.reason


def test_it_applies_again_after_a_version_that_never_worked(world):
    world.apply(update=UPDATE, command="crash")
    assert "ended before it was ready" in world.deployment().status.reason
    world.apply(update=UPDATE, command="fixed")
    assert world.deployment().status.state == "successful"


def test_tasks_that_serve_are_replaced_with_full_care_even_if_no_version_has_succeeded(world):
    world.apply(replicas=2)
    began = world.now
    world.deploy(replicas=2, update=UPDATE, command="next")
    assert world.deployment().first
    assert (world.now - began).seconds == 10
