"""`covey rollout`."""

import sys
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Annotated

from cyclopts import App, Parameter

from covey.cli.config import connect
from covey.cli.exits import Exit
from covey.cli.multiregion.lookup import current_rollout, requested_deployment
from covey.cli.multiregion.wait import MultiregionWait
from covey.cli.options import (
    DataOutput,
    Detach,
    Namespace,
    OnlyRegion,
    Region,
    Timeout,
    whole_number,
)
from covey.cli.output.deployments import history_table
from covey.cli.output.formats import as_document
from covey.cli.rollout_actions import Request, steer
from covey.cli.wait.deployment import DeploymentWait
from covey.cli.wait.loop import Deadline, run_waits
from covey.cli.wait.target import WaitTarget
from covey.schemas import Deployment, Service
from covey.schemas.base import to_data
from covey.schemas.objects.kinds import to_document
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE

rollout = App(name="rollout")

ServiceName = Annotated[str, Parameter(help="The service's name.")]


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
    """Wait for the outcome of the latest deployment. One that was rolled back exits 3."""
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
    if across := await current_rollout(client, namespace, service):
        regional = MultiregionWait(target, across, detached=detach)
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
    """List the versions that are kept, with what each changed and how it fared."""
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

    Parameters
    ----------
    to
        The version to return to. By default, the last successful one that had another spec.
    """
    version = None if to is None else whole_number("--to", to, least=1)
    return await steer(
        Request("undo", service, namespace, only_region, detach, timeout, region, version)
    )


@rollout.command
async def restart(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    only_region: OnlyRegion = None,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Replace every task at the pace of an update, and wait for the outcome."""
    return await steer(Request("restart", service, namespace, only_region, detach, timeout, region))


@rollout.command
async def pause(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    only_region: OnlyRegion = None,
    region: Region = None,
) -> Exit:
    """Update no more slots, and stop the deadline, until it is resumed."""
    return await steer(Request("pause", service, namespace, only_region, True, None, region))


@rollout.command
async def resume(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    only_region: OnlyRegion = None,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Go on with a paused deployment, and wait for the outcome."""
    return await steer(Request("resume", service, namespace, only_region, detach, timeout, region))


@rollout.command
async def promote(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    only_region: OnlyRegion = None,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Accept healthy canaries, update the other slots, and wait for the outcome."""
    return await steer(Request("promote", service, namespace, only_region, detach, timeout, region))


@rollout.command
async def abort(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    only_region: OnlyRegion = None,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Cancel the deployment, and wait until the last good spec is back."""
    return await steer(Request("abort", service, namespace, only_region, detach, timeout, region))


@rollout.command
async def unblock(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    only_region: OnlyRegion = None,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Keep the new version in the regions that are blocked, and wait until they are successful."""
    return await steer(Request("unblock", service, namespace, only_region, detach, timeout, region))


@rollout.command
async def skip(
    service: ServiceName,
    skipped: Annotated[str, Parameter(name="NAME", help="The region to go on without.")],
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Go on without a region, which catches up when it returns, and wait for the outcome."""
    return await steer(Request("skip", service, namespace, skipped, detach, timeout, region))
