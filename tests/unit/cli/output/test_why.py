"""What `covey why` and the tables say of a simulated cluster."""

from dataclasses import replace

import pytest

from covey.cli.output.tables import TableContext, object_rows
from covey.cli.output.why import explanation_lines
from covey.controllers.domain.services.findings import findings
from covey.schemas import Health
from covey.schemas.api.core import Explanation
from tests.support.controllers.metrics import by, crash, value


def why(world, service=None):
    service = service or world.service()
    found = tuple(findings(world.view, service, world.now))
    told = Explanation(
        name="web", namespace="default", status=service.status, controllers=(), findings=found
    )
    return "\n".join(explanation_lines(told))


def rows(objects):
    return object_rows(objects, TableContext(), wide=False, namespaces=False)


def test_a_crash_loop_is_told_while_its_task_is_up_and_until_a_stable_run(world):
    world.deploy()
    for _ in range(3):
        world.wait("8s")
        crash(world, 1)
    story = why(world)
    assert story.startswith("web: degraded, 1 of 1 ready\nSlot 1: It is up between crashes.")
    assert "crashed 3 times in a row" in story
    assert story.count(", after 8s: exited with code 1") == 2
    assert rows([world.service()])[0]["RESTARTS"] == 3
    assert value(world, "covey_service_crash_looping_slots") == 1

    world.collect()
    finding, *_ = findings(world.view, world.service(), world.now)
    assert finding.task == finding.failures[0].task == world.tasks()[-2].metadata.name

    world.wait("10m")
    assert why(world) == "web: healthy, 1 of 1 ready\nNothing is missing."
    assert value(world, "covey_service_crash_looping_slots") == 0


@pytest.mark.parametrize("health", sorted(set(Health) - {Health.HEALTHY}))
@pytest.mark.parametrize("reason", ["", "It runs on an earlier value of a secret."])
def test_only_a_healthy_service_has_nothing_missing(world, health, reason):
    world.deploy()
    service = world.service()
    story = why(
        world, replace(service, status=replace(service.status, health=health, reason=reason))
    )
    assert "Nothing is missing" not in story
    assert health is Health.UNKNOWN or story.endswith(reason)


def test_a_blocked_replacement_is_explained_and_is_no_second_replica(world):
    world.deploy()
    world.apply(task={"resources": {"memory": "512Gi"}})
    story = why(world)
    assert "1 of 1 ready" in story
    assert story.count("512Gi") == 1
    old, new = rows(world.tasks())
    assert (old["DESIRED"], old["STATE"], old["READY"]) == ("running", "running", "yes")
    assert (new["DESIRED"], new["STATE"], new["READY"]) == ("staged", "pending", "no")
    assert by("cause", world, "covey_service_pending_tasks") == {"memory": 1}
