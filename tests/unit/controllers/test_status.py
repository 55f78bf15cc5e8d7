"""Status is the spec against live tasks, never history."""

from dataclasses import replace

import pytest

from covey.controllers.domain.services.findings import findings
from covey.schemas import Deployment
from covey.schemas.objects.service import GaveUp
from tests.support.controllers.world import World


def why(world):
    return findings(world.view, world.service(), world.now)


def test_collection_does_not_hide_a_missing_replica(world):
    world.deploy(replicas=2, restart={"when": "never"})
    world.crash(2)
    before = world.status()
    world.collect()
    assert world.status() == before
    assert (before.health, before.ready, before.desired, before.pending) == ("degraded", 1, 2, 0)
    assert [task.spec.desired for task in world.tasks()] == ["running", "shutdown"]


def test_an_unchanged_apply_retries_only_the_slots_that_gave_up(world):
    world.deploy(replicas=2, restart={"when": "never"})
    survivor = world.task(1)
    for _ in range(2):
        world.crash(2)
        world.apply(replicas=2, restart={"when": "never"})
        assert (world.status().health, world.status().version) == ("healthy", 1)
    assert world.task(1) is survivor


def test_history_stays_bounded_through_thousands_of_failures():
    world = World(nodes=1)
    world.apply(command="crash", restart={"delay": "1s", "maxDelay": "1s"})
    sizes = world.record(lambda: len(world.tasks()))
    world.wait("35m")
    assert len(world.fleet.started) > 2000
    assert max(sizes) <= 8  # The history, the task, the one before, and the first to fail.
    record = world.task(1).spec.restarts
    world.collect()
    assert (len(world.tasks()), world.task(1).spec.restarts) == (3, record)


def test_collection_keeps_a_failure_that_the_watcher_has_not_seen(world):
    world.stopped.add("deployment-watcher")
    world.apply()
    world.crash(1)
    world.wait("1m")
    world.collect()
    world.resume("deployment-watcher")
    assert world.deployment().status.state == "failed"


def test_a_failing_check_makes_a_task_unready_and_says_why(world):
    world.deploy(replicas=2)
    since = world.status().since
    world.set_ready(world.task(1), False)
    status = world.status()
    assert (status.health, status.running, status.ready) == ("degraded", 2, 1)
    assert "HTTP 500" in status.reason
    assert status.since > since


def test_since_does_not_move_when_only_the_reason_does(world):
    world.apply(command="crash")
    before = world.status()
    world.wait("10s")
    assert world.status().reason != before.reason
    assert world.status().since == before.since


def test_status_never_counts_slots_that_are_yet_to_be_scaled_away(world):
    world.deploy(replicas=4)
    world.stopped.add("replicated-orchestrator")
    world.scale(3)
    world.crash(1)
    assert (world.status().ready, world.status().health) == (2, "degraded")


def test_the_epoch_rises_across_collection_scaling_and_recreation(world):
    epochs = []
    world.deploy(restart={"delay": "0s"})
    for disturb in (
        lambda: world.crash(1),
        lambda: (world.scale(0), world.scale(1)),
        lambda: (world.delete(), world.apply()),
    ):
        epochs.append(world.task(1).spec.epoch)
        world.collect()
        disturb()
    epochs.append(world.task(1).spec.epoch)
    assert epochs == sorted(set(epochs))


def test_why_has_nothing_to_say_of_a_healthy_service(world):
    world.deploy()
    assert why(world) == []


def test_why_gives_the_exit_code_the_task_and_next_try_even_after_collection(world):
    world.deploy(restart={"delay": "30s"})
    world.crash(1, code=3)
    world.collect()
    (finding,) = why(world)
    assert "exited with code 3" in finding.text
    assert "The next try is in 30s" in finding.text
    assert (finding.slot, finding.task) == (1, world.tasks()[0].metadata.name)


def test_why_names_the_silent_node_and_how_long_its_task_is_waited_for(world):
    world.deploy(disconnect={"policy": "wait", "after": "1h"})
    world.cut_off("node-1")
    (finding,) = why(world)
    assert finding.text == (
        "Node node-1 went silent at 2030-01-01 00:00:05 UTC. "
        "Its task is not replaced before 2030-01-01 01:00:05 UTC."
    )


def test_why_is_brief_about_many_slots(world):
    world.apply(replicas=50, task={"resources": {"cpu": 100}})
    texts = [finding.text for finding in why(world)]
    assert "100" in texts[0]
    assert "30 more slots are not ready." in texts


def test_the_status_names_a_slot_that_has_given_up_until_an_apply_retries_it(world):
    world.deploy(replicas=2, restart={"when": "never"})
    assert world.status().gave_up is None
    ended = world.task(2)
    world.crash(2)
    name, reason = ended.metadata.name, "exited with code 1"
    assert world.status().gave_up == GaveUp(slot=2, task=name, node=ended.node, reason=reason)

    world.stopped.add("replicated-orchestrator")
    world.apply(replicas=2, restart={"when": "never"})
    assert (world.status().ready, world.status().gave_up) == (1, None)


@pytest.mark.parametrize("change", [{"replicas": 1}, {"replicas": 2, "command": "other"}])
def test_a_slot_has_not_given_up_if_it_is_about_to_be_removed_or_updated(world, change):
    world.deploy(replicas=2, restart={"when": "never"})
    world.crash(2)
    world.stopped.add("replicated-orchestrator")
    world.apply(restart={"when": "never"}, **change)
    assert world.status().gave_up is None


@pytest.mark.parametrize("stored_by_an_earlier_build", [False, True])
def test_a_deployment_waits_for_a_node_with_its_deadline_stopped(stored_by_an_earlier_build):
    world = World(nodes=1)
    world.set_availability("node-1", "cordoned")
    world.apply(mode="global", command="unready")
    world.wait("1h")
    waiting = world.deployment()
    assert waiting.status.awaiting_node
    assert (world.status().health, world.status().reason) == ("progressing", waiting.status.reason)
    if stored_by_an_earlier_build:
        earlier = replace(waiting, status=replace(waiting.status, awaiting_node=False))
        world.view.put(Deployment, waiting.metadata.key, earlier)

    world.set_availability("node-1", "active")
    status = world.deployment().status
    assert (status.state, status.awaiting_node, status.reason) == ("running", False, "")
