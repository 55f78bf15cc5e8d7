"""`update.delay`, the wait between the batches of an update."""

import pytest

from covey.controllers.domain.services.findings import findings
from covey.schemas.api.plan import TaskCounts
from tests.support.controllers.plan import deployed, plan

UPDATE = {"delay": "1m", "minHealthy": "5s", "deadline": "20s"}
NEW = {"command": ["new"]}


def seconds_to_deploy(world, **spec):
    began = world.now
    world.deploy(**spec)
    return (world.now - began).seconds


@pytest.mark.parametrize(
    ("update", "task", "batches"),
    [
        ({}, NEW, 5),
        ({"parallelism": 2}, NEW, 3),
        ({"parallelism": 5}, NEW, 1),
        ({"order": "start-first"}, NEW, 5),
        ({}, {"stop": {"grace": "1s"}}, 5),
        ({"canaries": 2, "autoPromote": True}, NEW, 3),
    ],
)
def test_it_passes_between_batches_and_outside_the_deadline(world, update, task, batches):
    assert seconds_to_deploy(world, replicas=5, update=UPDATE | update) == 5
    took = seconds_to_deploy(world, replicas=5, update=UPDATE | update, task=task)
    assert took == 5 * (batches + ("canaries" in update)) + 60 * (batches - 1)


def test_it_paces_a_global_service_and_does_not_hold_up_the_next_update(world):
    world.deploy(mode="global", update=UPDATE)
    for command in ("second", "third"):
        assert seconds_to_deploy(world, mode="global", update=UPDATE, command=command) == 135


def in_first_delay(replicas=3):
    world = deployed(replicas=replicas, update=UPDATE)
    world.apply(replicas=replicas, update=UPDATE, task=NEW)
    world.wait("10s")
    assert world.versions() == [2] + [1] * (replicas - 1)
    return world


def test_the_deployment_says_what_it_waits_for():
    world = in_first_delay(replicas=2)
    *_, finding = findings(world.view, world.service(), world.now)
    assert "It waits 1m between batches (update.delay), until " in finding.text
    assert world.status().health == "progressing"
    world.wait("56s")
    assert (world.versions(), world.deployment().status.reason) == ([2, 2], "")


def test_it_outlasts_the_controllers_and_the_task_that_began_it():
    world = in_first_delay()
    world.crash(1)
    world.stopped |= {"replicated-orchestrator", "deployment-watcher"}
    world.wait("30s")
    for name in list(world.stopped):
        world.resume(name)
    world.wait("24s")
    assert world.versions() == [2, 1, 1]
    world.wait("2s")
    assert world.versions() == [2, 2, 1]


def test_a_batch_that_gets_stuck_has_the_whole_deadline_and_no_more():
    world = in_first_delay()
    world.wait("56s")
    world.set_ready(world.task(2), False)
    world.wait("18s")
    assert world.deployment().status.state == "running"
    world.wait("2s")
    assert world.deployment(version=2).status.state == "failed"


def test_a_rollback_does_not_wait():
    world = in_first_delay()
    world.wait("1m")
    world.rollout("abort")
    world.wait("11s")
    assert (world.versions(), world.deployment().status.state) == ([3, 3, 3], "successful")


def test_a_drain_does_not_wait():
    world = in_first_delay()
    node = world.task(3).node
    world.drain(node)
    world.wait("11s")
    assert node not in {task.node for task in world.live()}


def test_a_plan_sees_past_the_delays():
    found = plan(deployed(replicas=4), replicas=4, update=UPDATE | {"delay": "1h"}, task=NEW)
    assert (found.tasks, found.reached, found.stall) == (TaskCounts(replace=4), 4, None)
