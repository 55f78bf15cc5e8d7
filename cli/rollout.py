"""`covey rollout`."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, redirect_stdout, suppress
from functools import partial
from typing import Annotated

from cyclopts import App, Parameter

from ..client import Client, NotFound
from ..schemas import Deployment, Service
from ..schemas.base import to_data
from ..schemas.kinds import to_document
from ..schemas.metadata import DEFAULT_NAMESPACE
from ..schemas.service import version_name
from .connection import connect
from .deploying import DeploymentWait
from .exits import Exit
from .formats import as_document
from .history import history_table
from .options import DataOutput, Detach, Namespace, Region, Timeout, whole_number
from .outcome import outcome_of
from .patience import Patience
from .subject import Subject
from .text import say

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
    patience = Patience.from_flag(timeout)
    async with connect(region) as client:
        found = await client.get(Service, service, namespace=namespace)
        name = await _asked_for(client, namespace, found)
        subject = Subject(client, namespace, service, found.metadata.uid, patience, region)
        wait = DeploymentWait(subject, detached=detach)
        with redirect_stdout(sys.stderr) if output else nullcontext():
            outcome = await outcome_of([partial(wait.until_deployed, name)])
    if output and name in wait.seen:
        print(as_document(to_document(wait.seen[name]), output))
    return outcome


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
    request = partial(Client.undo, to=None if to is None else whole_number("--to", to, least=1))
    news = "returning to the spec of version {0.rollback_to}, as version {0.version}"
    return await _steer(request, news, service, namespace, detach, timeout, region)


@rollout.command
async def restart(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Replace every task at the pace of an update, and wait for the outcome."""
    news = "restarting, as version {0.version}"
    return await _steer(Client.restart, news, service, namespace, detach, timeout, region)


@rollout.command
async def pause(
    service: ServiceName, /, *, namespace: Namespace = DEFAULT_NAMESPACE, region: Region = None
) -> None:
    """Update no more slots, and stop the deadline, until it is resumed."""
    async with connect(region) as client:
        paused = await client.pause(service, namespace=namespace)
    subject = Subject(client, namespace, service, paused.metadata.owner_uid, Patience(), region)
    resuming = subject.command("resume")
    say(f"{subject.label}: version {paused.spec.version} is paused; go on with {resuming}")


@rollout.command
async def resume(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Go on with a paused deployment, and wait for the outcome."""
    news = "resuming version {0.version}"
    return await _steer(Client.resume, news, service, namespace, detach, timeout, region)


@rollout.command
async def promote(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Accept healthy canaries, update the other slots, and wait for the outcome."""
    news = "promoting version {0.version}"
    return await _steer(Client.promote, news, service, namespace, detach, timeout, region)


@rollout.command
async def abort(
    service: ServiceName,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Cancel the deployment, and wait until the last good spec is back."""
    news, until = "aborting version {0.version}", DeploymentWait.until_aborted
    return await _steer(Client.abort, news, service, namespace, detach, timeout, region, until)


async def _steer(
    request: Callable[..., Awaitable[Deployment]],
    news: str,
    service: str,
    namespace: str,
    detach: bool,
    timeout: str | None,
    region: str | None,
    until: Callable[[DeploymentWait, str], Awaitable[None]] = DeploymentWait.until_deployed,
) -> Exit:
    """`request` is a method of `Client`, and `news` is formatted with its deployment's spec."""
    patience = Patience.from_flag(timeout)
    async with connect(region) as client:
        deployment = await request(client, service, namespace=namespace)
        metadata = deployment.metadata
        subject = Subject(client, namespace, service, metadata.owner_uid, patience, region)
        say(f"{subject.label}: {news.format(deployment.spec)}")
        if detach:
            return Exit.YES
        return await outcome_of([partial(until, DeploymentWait(subject), metadata.name)])


async def _asked_for(client: Client, namespace: str, service: Service) -> str:
    """The current deployment or, if that is an automatic rollback, the one that it undoes."""
    metadata, current = service.metadata, service.rollout
    before = version_name(metadata.name, metadata.uid, current.version - 1)
    with suppress(NotFound):
        earlier = await client.get(Deployment, before, namespace=namespace)
        if earlier.status.rolled_back_by == current.deployment:
            return before
    return current.deployment
