"""Deleting one object, saying so, and what there is to wait for afterwards."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from covey.cli.kinds import object_label
from covey.cli.multiregion.delete import waits_for_other_regions
from covey.cli.multiregion.lookup import rollout_of
from covey.cli.output.dependents import warn_of_dependents
from covey.cli.output.stacks import member_label
from covey.cli.output.tables import volume_directory
from covey.cli.output.text import say
from covey.cli.output.volumes import say_shared_volumes_left, say_volumes_left, say_volumes_stranded
from covey.cli.wait.deleted_runs import until_runs_stopped
from covey.cli.wait.loop import Deadline, Wait
from covey.cli.wait.node import NodeWait
from covey.cli.wait.service import until_stopped
from covey.cli.wait.target import WaitTarget
from covey.client import Client
from covey.schemas import Job, Node, Service, Stack, Volume
from covey.schemas.api.regions import RegionalRollout
from covey.schemas.objects.kinds import Kind
from covey.schemas.objects.stack import Member


class Doomed(NamedTuple):
    """What must be read of a service before it is deleted."""

    service: Service
    rollout: RegionalRollout | None


class Workloads(NamedTuple):
    """A namespace's services and jobs, by name."""

    services: Mapping[str, Doomed]
    jobs: Mapping[str, Job]


async def delete_object(
    client: Client,
    kind: Kind,
    namespace: str,
    name: str,
    deadline: Deadline,
    only_region: str | None = None,
) -> list[Wait]:
    """Returns the waits for what follows from it."""
    if kind is Service:
        rollout = None if only_region else await rollout_of(client, namespace, name)
        service = await client.delete(Service, name, namespace=namespace, only_region=only_region)
        return await _after_service(client, Doomed(service, rollout), deadline, only_region)
    if kind is Stack:
        return await _delete_stack(client, namespace, name, deadline)
    gone = await client.delete(kind, name, namespace=namespace)
    if isinstance(gone, Node):
        say(f"{name}: deleted. Its agent cannot rejoin until its directory is deleted.")
        await say_volumes_stranded(client, name)
        return [NodeWait(client, gone, deadline).until_vacated]
    say(f"{object_label(kind.__name__, gone.metadata.namespace, name)}: deleted")
    if isinstance(gone, Job):
        await say_volumes_left(client, gone)
        return [_runs_stopped(client, namespace, name, gone.metadata.uid, deadline)]
    if isinstance(gone, Volume):
        say(
            f"Its data stays on {gone.spec.node}, in {volume_directory(gone)} under the "
            "agent's directory, until you remove it."
        )
    return []


async def read_workloads(client: Client, namespace: str) -> Workloads:
    """Call it before any of a stack's members may be deleted."""
    services: dict[str, Doomed] = {}
    for service in await client.list(Service, namespace=namespace):
        name = service.metadata.name
        spans = service.rollout.region is not None
        rollout = await rollout_of(client, namespace, name) if spans else None
        services[name] = Doomed(service, rollout)
    jobs = await client.list(Job, namespace=namespace)
    return Workloads(services, {job.metadata.name: job for job in jobs})


async def after_members(
    client: Client,
    stack: str,
    namespace: str,
    members: Iterable[Member],
    before: Workloads,
    deadline: Deadline,
) -> list[Wait]:
    """Say that each was deleted. Returns the waits for their tasks to stop."""
    waits: list[Wait] = []
    workloads: set[str] = set()
    deleted: list[Service | Job] = []
    for member in members:
        if member.kind in ("Service", "Job"):
            workloads.add(member.name)
        if member.kind == "Service" and (doomed := before.services.get(member.name)):
            deleted.append(doomed.service)
            waits += await _after_service(client, doomed, deadline, shared=False)
            continue
        say(f"{member_label(namespace, member)}: deleted")
        if member.kind == "Job":
            waits.append(_runs_stopped(client, namespace, member.name, member.uid, deadline))
            if job := before.jobs.get(member.name):
                deleted.append(job)
    await say_shared_volumes_left(client, f"stack {stack}", namespace, deleted)
    if workloads:
        await warn_of_dependents(client, namespace, workloads)
    return waits


async def _delete_stack(
    client: Client, namespace: str, name: str, deadline: Deadline
) -> list[Wait]:
    before = await read_workloads(client, namespace)
    spec = (await client.delete(Stack, name, namespace=namespace)).spec
    waits = await after_members(client, name, namespace, spec.members, before, deadline)
    for member in spec.left:
        say(f"{member_label(namespace, member)}: kept, as something outside the stack uses it")
    say(f"stack {name}: deleted")
    return waits


async def _after_service(
    client: Client,
    doomed: Doomed,
    deadline: Deadline,
    only_region: str | None = None,
    *,
    shared: bool = True,
) -> list[Wait]:
    deleted, rollout = doomed
    metadata, place = deleted.metadata, rollout.region if rollout else only_region
    target = WaitTarget(
        client, metadata.namespace or "", metadata.name, metadata.uid, deadline, place=place
    )
    say(f"{target.label}: deleted")
    await say_volumes_left(client, deleted, place, shared=shared)
    here: list[Wait] = [
        partial(until_stopped, target, deleted),
        partial(until_runs_stopped, target),
    ]
    if rollout is None:
        return here
    return [*here, *waits_for_other_regions(replace(target, place=None), rollout, deleted)]


def _runs_stopped(client: Client, namespace: str, name: str, uid: str, deadline: Deadline) -> Wait:
    return partial(until_runs_stopped, WaitTarget(client, namespace, name, uid, deadline, kind=Job))
