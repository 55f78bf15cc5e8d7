"""`covey rollout`."""

import sys
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Annotated

from cyclopts import App, Parameter

from covey.cli.config import connect
from covey.cli.exits import Exit
from covey.cli.multiregion import rollout as multiregion
from covey.cli.multiregion.lookup import api_of_region, current_rollout, requested_deployment
from covey.cli.multiregion.wait import MultiregionWait
from covey.cli.options import (
    DataOutput,
    Detach,
    Namespace,
    OnlyRegion,
    Region,
    ServiceName,
    Timeout,
    whole_number,
)
from covey.cli.output.deployments import history_table, say_action
from covey.cli.output.formats import as_document
from covey.cli.wait.deployment import DeploymentWait
from covey.cli.wait.loop import Deadline, run_waits
from covey.cli.wait.target import WaitTarget
from covey.schemas import Deployment, Service
from covey.schemas.api.regions import RolloutAction
from covey.schemas.base import to_data
from covey.schemas.objects.kinds import to_document
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE

rollout = App(name="rollout")

_MESSAGES: dict[RolloutAction, str] = {
    "pause": "version {0.version} is paused",
    "resume": "resuming version {0.version}",
    "promote": "promoting version {0.version}",
    "abort": "aborting version {0.version}",
    "restart": "restarting, as version {0.version}",
    "undo": "rolling back to the spec of version {0.rollback_to}, as version {0.version}",
}
"""Each is formatted with the deployment's spec."""


@rollout.command
async def status(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    detach: Detach = False,
    timeout: Timeout = None,
    output: DataOutput = None,
    region: Region = None,
) -> Exit:
    """Wait for the latest deployment to end. Exits 3 if it failed or was rolled back."""
    deadline = Deadline.from_flag(timeout)
    async with connect(region) as client:
        target = WaitTarget(client, namespace, service, "", deadline, region)
        with redirect_stdout(sys.stderr) if output else nullcontext():
            outcome, document = await _status(target, detach)
    if output and document:
        print(as_document(document, output))
    return outcome


async def _status(target: WaitTarget, detach: bool) -> tuple[Exit, object]:
    """The exit code, and what it is about as data."""
    client, namespace, service = target.client, target.namespace, target.name
    if across_regions := await current_rollout(client, namespace, service):
        regional = MultiregionWait(target, across_regions, detached=detach)
        return await run_waits([regional.until_deployed]), to_data(regional.rollout)
    found = await client.get(Service, service, namespace=namespace)
    name = requested_deployment(
        found, await client.list(Deployment, namespace=namespace, service=service)
    )
    wait = DeploymentWait(replace(target, uid=found.metadata.uid), detached=detach)
    outcome = await run_waits([partial(wait.until_deployed, name)])
    return outcome, to_document(wait.seen[name]) if name in wait.seen else None


@rollout.command
async def history(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    output: DataOutput = None,
    region: Region = None,
) -> None:
    """List a service's versions, with the changes and the outcome of each."""
    async with connect(region) as client:
        records = await client.history(service, namespace=namespace)
    if output:
        print(as_document({"items": list(map(to_data, records))}, output))
    else:
        print(history_table(records))


@rollout.command
async def undo(
    service: ServiceName,
    /,
    *,
    to: str | None = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    only_region: OnlyRegion = None,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Deploy an earlier spec as a new version, and wait for the outcome.

    Args:
        to: The version to return to. By default, the last successful one with a different spec.
    """
    version = None if to is None else whole_number("--to", to, least=1)
    return await _act("undo", service, namespace, only_region, detach, timeout, region, version)


@rollout.command
async def pause(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    only_region: OnlyRegion = None,
    region: Region = None,
) -> Exit:
    """Pause a deployment. Until it is resumed, no task is updated and it cannot time out."""
    return await _act("pause", service, namespace, only_region, True, None, region)


@rollout.command
async def skip(
    service: ServiceName,
    skipped: Annotated[str, Parameter(name="NAME", help="The region to continue without.")],
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Continue without a region, which catches up when it returns, and wait for the outcome."""
    return await _act("skip", service, namespace, skipped, detach, timeout, region)


def _add_action(verb: RolloutAction, summary: str) -> None:
    async def action(
        service: ServiceName,
        /,
        *,
        namespace: Namespace = DEFAULT_NAMESPACE,
        only_region: OnlyRegion = None,
        detach: Detach = False,
        timeout: Timeout = None,
        region: Region = None,
    ) -> Exit:
        return await _act(verb, service, namespace, only_region, detach, timeout, region)

    rollout.command(action, name=verb, help=summary)


_add_action("restart", "Replace every task at the pace of an update, and wait for the outcome.")
_add_action("resume", "Continue a paused deployment, and wait for the outcome.")
_add_action("promote", "Accept healthy canaries, update the other tasks, and wait for the outcome.")
_add_action("abort", "Cancel the deployment, and wait until the last good spec is back.")
_add_action("unblock", "Keep the new version in the blocked regions, and wait until they succeed.")


async def _act(
    verb: RolloutAction,
    name: str,
    namespace: str,
    only: str | None,
    detach: bool,
    timeout: str | None,
    region: str | None,
    to: int | None = None,
) -> Exit:
    deadline = Deadline.from_flag(timeout)
    new_deployment = verb in ("undo", "restart")
    if new_deployment and only is not None:
        region = await api_of_region(only, region, namespace, name)
    async with connect(region) as client:
        target = WaitTarget(client, namespace, name, "", deadline, region)
        if not new_deployment and (before := await multiregion.rollout_for(target, verb, only)):
            after = await client.steer_regions(verb, name, namespace=namespace, only_region=only)
            regions = multiregion.affected_regions(before, after, verb, only)
            return await multiregion.follow(target, after, verb, regions, detach=detach)
        calls = {
            "pause": client.pause,
            "resume": client.resume,
            "promote": client.promote,
            "abort": client.abort,
            "restart": partial(client.restart, only_region=only),
            "undo": partial(client.undo, to=to, only_region=only),
        }
        deployment = await calls[verb](name, namespace=namespace)
        if deployment.spec.rollout:  # An undo or a restart has turned out to be for every region.
            begun = await client.regional_rollout(name, namespace=namespace)
            regions = [each.name for each in deployment.status.regions]
            return await multiregion.follow(target, begun, verb, regions, detach=detach)
        target = replace(target, uid=deployment.metadata.owner_uid, place=only)
        say_action(target.label, verb, _MESSAGES[verb].format(deployment.spec), target.command)
        if detach:
            return Exit.YES
        wait = DeploymentWait(target)
        until = wait.until_aborted if verb == "abort" else wait.until_deployed
        return await run_waits([partial(until, deployment.metadata.name)])
