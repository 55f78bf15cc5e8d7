"""Whether a wait goes on, succeeds or fails, for states that the real controllers produce."""

import math
from dataclasses import replace

import pytest

from covey.cli.wait.deployment import Deploying, check_deployed
from covey.cli.wait.loop import Deadline, Failed, Pending, Succeeded
from covey.cli.wait.node import Blocker, NodeTasks, check_drained, check_vacated
from covey.cli.wait.service import Replicas, check_settled, check_stopped
from covey.cli.wait.target import WaitTarget
from covey.schemas import Node

COMMAND = WaitTarget(None, "default", "web", "", Deadline()).command


def deployed(world, version=None, blocker=""):
    state = Deploying(world.deployment(version=version), world.service())
    return check_deployed(COMMAND, state, blocker)


def test_a_deployment_is_pending_until_its_tasks_have_stayed_ready(world):
    world.apply(replicas=2, update={"minHealthy": "1m", "deadline": "10m"})
    pending = deployed(world)
    assert pending.text.startswith("2/2 ready, 2 up to date; waiting for")
    assert pending.doing == f"deploying version 1; {pending.text}"
    assert pending.limit == 60 + 600 + 30
    assert deployed(world, blocker="It is pulling.").text.endswith("up to date. It is pulling.")
    world.wait("5m")
    assert deployed(world) == Succeeded("version 1 is deployed; healthy, 2/2 ready")


def test_a_deployment_that_crashes_or_is_superseded_fails(world):
    world.apply(command="unready")
    world.apply(command="crash")
    world.run_until(lambda: world.deployment(version=2).status.state.finished)
    for version, how in ((1, "was cancelled"), (2, "failed")):
        result = deployed(world, version)
        assert isinstance(result, Failed)
        assert result.text.startswith(f"the deployment of version {version} {how}: ")


def test_a_paused_deployment_has_no_limit_unless_it_is_aborted(world):
    world.apply(command="unready")
    world.rollout("pause")
    pending = deployed(world)
    assert pending.limit == math.inf
    assert "`covey rollout resume web`" in pending.text
    paused = world.deployment()
    aborted = replace(paused, spec=replace(paused.spec, aborted=True))
    assert check_deployed(COMMAND, Deploying(aborted, world.service())).limit < math.inf


def test_healthy_canaries_are_a_success_until_something_else_is_asked(world):
    world.deploy(replicas=2)
    world.apply(replicas=2, command="new", update={"canaries": 1})
    world.run_until(lambda: world.deployment().status.awaiting_promotion)
    result = deployed(world)
    assert isinstance(result, Succeeded)
    assert "`covey rollout promote web`" in result.text

    waiting, service = world.deployment(), world.service()
    for request in ("promoted", "aborted"):
        asked = replace(waiting, spec=replace(waiting.spec, **{request: True}))
        assert isinstance(check_deployed(COMMAND, Deploying(asked, service)), Pending)
    newer = replace(service, rollout=replace(service.rollout, deployment="newer"))
    superseded = check_deployed(COMMAND, Deploying(waiting, newer))
    assert (type(superseded), superseded.text) == (Pending, "")


def test_a_service_is_settled_once_it_is_healthy_and_its_surplus_has_ended(world):
    world.deploy(replicas=2, command="linger")
    surplus = world.task(2)
    world.scale(1)
    stopping = check_settled(1, Replicas(world.service(), [surplus]))
    assert (type(stopping), stopping.text) == (Pending, "waiting for 1 task to stop")
    assert check_settled(1, Replicas(world.service())) == Succeeded("healthy, 1/1 ready")
    assert check_settled(3, Replicas(world.service())) == Failed(
        "superseded: another command has scaled it to 1 replica"
    )


def test_a_crash_that_will_be_retried_keeps_the_wait_going(world):
    world.deploy(replicas=2)
    world.crash(1)
    pending = check_settled(2, Replicas(world.service()))
    assert (type(pending), pending.steps) == (Pending, (1, 2))


def test_a_slot_that_gave_up_fails_the_wait_unless_the_status_is_out_of_date(world):
    world.deploy(replicas=2, restart={"when": "never"})
    task = world.task(2)
    world.exit(task)
    service = world.service()
    result = check_settled(2, Replicas(service))
    assert (type(result), result.task) == (Failed, task.metadata.name)
    assert "slot 2 has given up" in result.text

    edited = replace(service.metadata, generation=service.metadata.generation + 1)
    stale = check_settled(2, Replicas(replace(service, metadata=edited)))
    assert (type(stale), stale.text) == (Pending, "")


@pytest.mark.parametrize(
    ("disconnect", "result"), [({}, Succeeded), ({"policy": "fence", "after": "1h"}, Pending)]
)
def test_a_lost_task_is_waited_for_only_if_it_is_fenced(world, disconnect, result):
    world.deploy(disconnect=disconnect)
    task = world.task(1)
    assert isinstance(check_stopped(Replicas(world.service(), [task])), Pending)
    world.cut_off(task.node)
    world.run_until(lambda: any(each.status.lost for each in world.tasks()))
    lost = [each for each in world.tasks() if each.status.lost]
    stopped = check_stopped(Replicas(world.service(), lost))
    assert isinstance(stopped, result)
    assert result is Succeeded or stopped.limit > 3600


def test_a_drain_ends_when_the_node_is_empty_down_uncordoned_or_deleted(world):
    world.deploy(command="unmovable", placement={"constraints": ["node.name == node-1"]})
    task = world.task(1)

    def drained(tasks, blockers=()):
        return check_drained(NodeTasks(tasks, world.view.get(Node, "node-1"), blockers))

    assert drained([task]) == Failed("the drain was called off; the node is active")
    world.drain("node-1")
    [surge] = world.surges()
    assert drained([task], [Blocker(task, surge)]).text.splitlines() == [
        "1 task left",
        f"  {task.metadata.name} waits for its replacement: {surge.status.reason}",
    ]
    assert "update.parallelism" in drained([task], [Blocker(task, parallelism=2)]).text
    assert isinstance(drained([]), Succeeded)
    world.cut_off("node-1")
    assert "cannot be confirmed" in drained([task]).text
    assert check_drained(NodeTasks([task])) == Failed("the node was deleted meanwhile")


def test_a_deleted_node_is_waited_for_until_it_has_no_tasks(world):
    world.deploy()
    assert isinstance(check_vacated(NodeTasks([world.task(1)])), Pending)
    assert check_vacated(NodeTasks([])) == Succeeded("no tasks are left")


def test_a_slot_that_an_apply_retries_does_not_fail_the_wait_before_the_status_follows(world):
    world.deploy(replicas=2, restart={"when": "never"})
    world.exit(world.task(2))
    before = world.service()
    world.apply(replicas=2, restart={"when": "never"})
    retried = world.service()
    assert retried.rollout.retries > before.rollout.retries
    assert isinstance(check_settled(2, Replicas(replace(retried, status=before.status))), Pending)
