"""Runs' tasks: older agents cannot take them, and the dispatcher creates and deletes some."""

from dataclasses import replace

import pytest

from covey.schemas import Desired, Metadata, Task, TaskState
from covey.schemas.objects.task import Attempt, TaskSpec, TaskStatus
from tests.support.controllers.fleet import needing, owner

ATTEMPT = Attempt(job="report")


@pytest.mark.parametrize("where", [{"slot": 1}, {"node": "node-1"}], ids=["replicated", "global"])
def test_a_runs_task_waits_for_an_upgraded_agent(fleet, where):
    fleet.node("node-1", features=())
    fleet.version("report-1", kind="Run")
    task = fleet.task("report-1", kind="Run", attempt=ATTEMPT, **where)
    assert fleet.settled(task).status.reason == (
        "It needs an agent that supports jobs; node-1 has an older one. Upgrade the agent."
    )
    assert fleet.deploy()[0].node == "node-1"
    fleet.node("node-1")
    assert fleet.settled(task).node == "node-1"


def test_a_recovered_task_holds_its_port_beside_the_task_that_was_given_it_since(fleet):
    fleet.nodes(1)
    fixed = needing(ports={"http": {"host": 8080}})
    [holder] = fleet.deploy("holder", task=fixed)
    recovered = Task(
        metadata=Metadata(name="r.1", namespace="default", uid="r", owner=owner("r", "Run")),
        spec=TaskSpec(service="r", epoch=9, version=1, desired=Desired.RUNNING, attempt=ATTEMPT),
        placement=replace(holder.placement, cpu=1000),
        status=TaskStatus(state=TaskState.RUNNING),
    )
    fleet.put(recovered)
    fleet.finish(holder)
    [waiting] = fleet.deploy(task=fixed)
    assert waiting.node is None
    fleet.delete(recovered)
    assert fleet.settled(waiting).placement.ports == {"http": 8080}


def test_a_wanted_task_may_be_deleted_before_it_is_placed(fleet):
    fleet.version("report-1", kind="Run")
    gone, other = (fleet.task("report-1", kind="Run", attempt=ATTEMPT, slot=n) for n in (1, 2))
    fleet.delete(fleet.settled(gone))
    fleet.nodes(1)
    assert fleet.settled(other).node == "node-1" and fleet.latest(gone) is None
