"""Carrying out a `covey rollout` verb, on one region's deployment or across regions."""

from dataclasses import dataclass, replace
from functools import partial

from covey.cli.config import connect
from covey.cli.exits import Exit
from covey.cli.multiregion import actions as across
from covey.cli.multiregion.lookup import api_of_region, current_rollout, not_multiregion, rollout_of
from covey.cli.output.text import say
from covey.cli.wait.deployment import DeploymentWait
from covey.cli.wait.loop import Deadline, run_waits
from covey.cli.wait.target import WaitTarget
from covey.client import Client
from covey.schemas import Deployment
from covey.schemas.api.regions import Steering

_NEWS: dict[Steering, str] = {
    "pause": "version {0.version} is paused",
    "resume": "resuming version {0.version}",
    "promote": "promoting version {0.version}",
    "abort": "aborting version {0.version}",
    "restart": "restarting, as version {0.version}",
    "undo": "returning to the spec of version {0.rollback_to}, as version {0.version}",
}
"""Each is formatted with the deployment's spec."""


@dataclass(frozen=True)
class Request:
    verb: Steering
    service: str
    namespace: str
    only_region: str | None
    detach: bool
    timeout: str | None
    region: str | None
    to: int | None = None
    """For an undo."""


async def steer(request: Request) -> Exit:
    deadline = Deadline.from_flag(request.timeout)
    verb, name, namespace = request.verb, request.service, request.namespace
    only, region = request.only_region, request.region
    begins_another = verb in ("undo", "restart")
    if begins_another and only is not None:
        region = await api_of_region(only, region, namespace, name)
    async with connect(region) as client:
        target = WaitTarget(client, namespace, name, "", deadline, region)
        if begins_another:
            return await _deployment(target, request)
        if rollout := await current_rollout(client, namespace, name):
            return await across.steer(target, rollout, verb, only, detach=request.detach)
        if only is None and verb != "unblock":
            return await _deployment(target, request)
        if not (rollout := await rollout_of(client, namespace, name)):
            what = "--only-region" if verb in _NEWS else f"`covey rollout {verb}`"
            raise await not_multiregion(client, namespace, name, what)
        if only == rollout.region and verb in _NEWS:  # It has a later deployment of its own.
            return await _deployment(target, request)
        return await across.steer(target, rollout, verb, only, detach=request.detach)


async def _deployment(target: WaitTarget, request: Request) -> Exit:
    """Ask the region itself. An undo or a restart may turn out to be for every region."""
    verb, client = request.verb, target.client
    deployment = await _send(client, request)
    if deployment.spec.rollout:
        rollout = await client.regional_rollout(target.name, namespace=target.namespace)
        regions = [region.name for region in deployment.status.regions]
        return await across.follow(target, rollout, verb, regions, detach=request.detach)
    target = replace(target, uid=deployment.metadata.owner_uid, place=request.only_region)
    news = f"{target.label}: {_NEWS[verb].format(deployment.spec)}"
    say(f"{news}; go on with {target.command('resume')}" if verb == "pause" else news)
    if request.detach:
        return Exit.YES
    wait = DeploymentWait(target)
    until = wait.until_aborted if verb == "abort" else wait.until_deployed
    return await run_waits([partial(until, deployment.metadata.name)])


async def _send(client: Client, request: Request) -> Deployment:
    calls = {
        "pause": client.pause,
        "resume": client.resume,
        "promote": client.promote,
        "abort": client.abort,
        "restart": partial(client.restart, only_region=request.only_region),
        "undo": partial(client.undo, to=request.to, only_region=request.only_region),
    }
    return await calls[request.verb](request.service, namespace=request.namespace)
