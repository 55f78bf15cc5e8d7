"""Whose output is shown when a deployment misses its deadline."""

from dataclasses import replace

import pytest

from covey.cli.wait.last_lines import likely_cause
from tests.support.controllers.world import World


def assert_cause_is_the_task_in_the_reason(world, version):
    world.run_until(lambda: world.deployment(version=version).status.state.finished)
    failed = world.deployment(version=version)
    assert (failed.status.state, failed.status.failed_task) == ("failed", None)
    reworded = replace(failed, status=replace(failed.status, reason=""))
    assert f"{likely_cause(reworded, world.tasks()).metadata.name} " in failed.status.reason


@pytest.mark.parametrize("spec", [{"replicas": 3}, {"mode": "global"}])
def test_of_several_tasks_that_never_became_ready(spec):
    world = World()
    world.apply(command="unready", **spec)
    assert_cause_is_the_task_in_the_reason(world, 1)


@pytest.mark.parametrize("order", ["start-first", "stop-first"])
def test_after_the_rollback_has_stopped_them(order):
    world = World()
    world.deploy(replicas=3)
    world.apply(replicas=3, command="unready", update={"parallelism": 2, "order": order})
    assert_cause_is_the_task_in_the_reason(world, 2)


def test_a_task_that_was_ready_and_then_was_not():
    world = World()
    world.apply(replicas=3, update={"minHealthy": "1m"})
    world.set_ready(world.task(2), False)
    assert_cause_is_the_task_in_the_reason(world, 1)


def test_a_task_of_a_later_version_is_not_the_cause():
    world = World()
    world.apply(replicas=2, update={"minHealthy": "1m"})
    world.set_ready(world.task(2), False)
    world.run_until(lambda: world.deployment().status.state.finished)
    world.wait("1s")
    world.apply(replicas=2, command="unready", update={"parallelism": 2})
    assert_cause_is_the_task_in_the_reason(world, 1)
