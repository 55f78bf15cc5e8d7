from datetime import timedelta

import pytest

from covey.schemas.objects.task import Cause
from covey.schemas.protocol import Report
from tests.support.controllers.world import World


def next_delay(world):
    task = world.task(1)
    return round((task.spec.not_before - task.metadata.created_at) / timedelta(seconds=1))


def test_the_delay_doubles_up_to_its_limit_and_resets_after_a_stable_run(world):
    world.deploy(restart={"delay": "1s", "maxDelay": "5s"})
    delays = []
    for stay_up in ("0s", "0s", "0s", "0s", "0s", "11s"):
        world.wait(stay_up)
        world.crash(1)
        delays.append(next_delay(world))
        assert world.task(1).spec.desired == "standby"
        world.run_until(lambda: world.task(1).serving)
    assert delays == [1, 2, 4, 5, 5, 1]


def test_the_back_off_belongs_to_the_slot_and_covers_failures_to_start():
    world = World(nodes=1)
    world.fleet.rejecting.add("node-1")
    world.apply()
    world.wait("1m")
    assert len(world.fleet.started) == 6  # At 0, 1, 3, 7, 15 and 31 seconds.
    assert world.status().health == "down"
    assert "rejected" in world.status().reason


def test_a_failing_task_is_tried_elsewhere_and_a_new_version_starts_clean():
    world = World(nodes=2)
    world.fleet.rejecting.add("node-1")
    world.cut_off("node-2")
    world.apply()
    world.wait("10s")
    world.reconnect("node-2")
    world.run_until(lambda: world.task(1).serving)
    assert (world.task(1).node, world.task(1).spec.restarts.failed_on) == ("node-2", ("node-1",))
    world.fleet.rejecting.clear()
    world.deploy(command="next")
    assert world.task(1).spec.restarts is None


@pytest.mark.parametrize(
    ("when", "code", "restarted"),
    [
        ("always", 0, True),
        ("always", 1, True),
        ("on-failure", 0, False),
        ("on-failure", 1, True),
        ("never", 1, False),
    ],
)
def test_restart_when(world, when, code, restarted):
    world.deploy(restart={"when": when})
    world.crash(1, code=code)
    world.wait("1m")
    assert world.status().health == ("healthy" if restarted else "down")
    assert world.tasks()[0].spec.desired == "shutdown"


def test_used_up_attempts_are_restored_by_a_new_version(world):
    world.apply(command="crash", restart={"attempts": 2})
    world.wait("1h")
    assert len(world.fleet.started) == 3
    assert "2 restart attempts are used up" in world.status().reason
    world.apply(command="crash again", restart={"attempts": 2})
    world.wait("1h")
    assert len(world.fleet.started) == 6


def test_a_stolen_port_is_not_held_against_the_service(world):
    world.apply(task={"ports": {"http": {}}}, restart={"when": "never"})
    task = world.task(1)
    world.report(task, Report(uid=task.metadata.uid, state="failed", cause=Cause.PORT_TAKEN))
    assert world.task(1).serving
    assert world.task(1).placement.ports != task.placement.ports
    world.wait("1m")
    assert world.deployment().status.state == "successful"
