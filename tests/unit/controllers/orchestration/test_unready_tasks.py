"""Tasks that run on while their readiness check fails."""

from covey.controllers.domain.services.findings import findings
from tests.support.controllers.world import World

READINESS = {"readiness": {"command": ["true"]}}


def test_it_is_not_replaced_and_the_status_says_why_it_does_not_count(world):
    world.deploy(replicas=2, task=READINESS)
    task = world.task(1)
    world.set_ready(task, False)
    world.wait("1h")
    status = world.status()
    assert (status.health, status.running, status.ready, status.restarts) == ("degraded", 2, 1, 0)
    (finding,) = findings(world.view, world.service(), world.now)
    assert finding.text == f"Task {task.metadata.name} on {task.node} is not ready: HTTP 500."
    world.set_ready(task, True)
    assert (world.status().health, world.task(1).metadata.uid) == ("healthy", task.metadata.uid)


def test_min_healthy_starts_again_after_a_gap(world):
    world.apply(task=READINESS)
    world.wait("4s")
    world.set_ready(world.task(1), False)
    world.set_ready(world.task(1), True)
    world.wait("4s")
    assert world.deployment().status.state == "running"
    world.wait("2s")
    assert world.deployment().status.state == "successful"


def test_an_updated_slot_that_is_no_longer_ready_holds_the_update_until_it_fails(world):
    world.deploy(replicas=4, task=READINESS)
    world.apply(replicas=4, task=READINESS, command="next")
    world.wait("6s")
    world.set_ready(world.task(1), False)
    world.wait("9m")
    assert world.versions() == [2, 2, 1, 1]
    world.wait("2m")
    assert "is not ready: HTTP 500" in world.deployment(version=2).status.reason
    assert (world.versions(), world.status().health) == ([3] * 4, "healthy")


def test_a_readiness_check_is_added_in_place(world):
    world.deploy()
    before = world.task(1).metadata.uid
    world.deploy(task=READINESS)
    assert (world.task(1).metadata.uid, world.versions()) == (before, [2])


def test_an_agent_that_would_ignore_it_is_not_given_the_edit():
    world = World(nodes=1, features=())
    world.deploy()
    world.apply(task=READINESS)
    assert (world.versions(), world.status().ready) == ([1], 1)
    assert "Upgrade the agent" in world.status().reason
