"""How following a deployment ends when the API or the service goes away meanwhile."""

from dataclasses import replace

import pytest

from covey.cli.output.deployments import progress
from covey.cli.wait.deployment import DeploymentWait
from covey.cli.wait.loop import Deadline, WaitFailed
from covey.cli.wait.target import WaitTarget
from covey.client import NotFound, Unavailable


class ScriptedClient:
    """Answers reads of one object in turn, and is unreachable after the last answer."""

    def __init__(self, *answers):
        self._answers = list(answers)

    async def _next(self, *_, **__):
        answer = self._answers.pop(0) if self._answers else Unavailable("no API")
        if isinstance(answer, Exception):
            raise answer
        return answer

    get = changed = list = last_lines = _next


def follow(deployment, service, *later):
    client, uid = ScriptedClient(deployment, service, *later), service.metadata.uid
    target = WaitTarget(client, "default", "web", uid, Deadline.from_flag("2s"))
    return DeploymentWait(target).until_deployed(deployment.metadata.name)


async def test_a_success_that_was_read_stands_through_an_outage(world, capsys):
    world.apply(update={"minHealthy": "1m"})
    first = world.deployment(), world.service()
    world.wait("5m")
    await follow(*first, world.deployment())
    assert "web: version 1 is deployed" in capsys.readouterr().out


async def test_a_failure_that_was_read_stands_through_an_outage(world):
    world.apply(command="unready")
    first = world.deployment(), world.service()
    world.run_until(lambda: world.deployment().status.state.finished)
    with pytest.raises(WaitFailed, match="version 1 failed"):
        await follow(*first, world.deployment())


async def test_a_service_that_is_deleted_or_made_again_ends_the_wait(world):
    world.apply(command="unready")
    deployment, service = world.deployment(), world.service()
    remade = replace(service, metadata=replace(service.metadata, uid="another"))
    for later in ([NotFound("gone", 404)], [deployment, remade]):
        with pytest.raises(WaitFailed, match="deleted meanwhile"):
            await follow(deployment, service, *later)


def test_a_ready_task_is_not_awaited_when_the_deployment_was_read_before_the_service(world):
    world.apply(update={"minHealthy": "5m"})
    deployment = world.deployment()
    earlier = replace(deployment, status=replace(deployment.status, progress=0))
    assert "stay ready for 5m" in progress(earlier, world.service(), "")
