"""`covey delete`."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from covey.cli import options
from covey.cli.config import connect
from covey.cli.exits import Exit, UsageError
from covey.cli.kinds import naming_kinds, object_label, parse_kind
from covey.cli.manifest_files import load_manifests
from covey.cli.multiregion.delete import waits_for_other_regions
from covey.cli.multiregion.lookup import api_of_region, rollout_of
from covey.cli.options import Detach, OnlyRegion, Timeout
from covey.cli.output.dependents import warn_of_dependents
from covey.cli.output.tables import volume_directory
from covey.cli.output.text import say, warn
from covey.cli.output.volumes import say_volumes_left, say_volumes_stranded
from covey.cli.wait.deleted_runs import until_runs_stopped
from covey.cli.wait.loop import Deadline, Wait, run_waits
from covey.cli.wait.node import NodeWait
from covey.cli.wait.service import until_stopped
from covey.cli.wait.target import WaitTarget
from covey.client import Client, NotFound
from covey.schemas import Job, Node, Run, Service, Volume
from covey.schemas.objects.kinds import KINDS, RESOURCES, Kind
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.region import Region

_DELETABLE = {kind: each for kind, each in RESOURCES.items() if each.write and kind is not Region}
_INSTEAD: dict[Kind, str] = {
    Region: "; use `covey region remove`",
    Run: "; `covey cancel RUN` stops a run, and old ones are removed by themselves",
}


@naming_kinds(each.singular for each in _DELETABLE.values())
async def delete(
    kind: str | None = None,
    name: str | None = None,
    /,
    *,
    file: Annotated[
        list[str] | None,
        Parameter(name=["--file", "-f"], allow_leading_hyphen=True, json_list=False),
    ] = None,
    namespace: Annotated[str | None, Parameter(name=["--namespace", "-n"])] = None,
    only_region: OnlyRegion = None,
    detach: Detach = False,
    timeout: Timeout = None,
    region: options.Region = None,
) -> Exit:
    """Delete an object, or those of the manifests that -f names.

    A service's tasks are stopped, in all of its regions, and its volumes are kept. A job's runs are
    stopped and deleted. A node's tasks are marked orphaned and replaced, so drain a node that still
    works first. The command waits for all three. A secret, config or volume cannot be deleted while
    it is in use.

    Args:
        kind: One of {kinds}.
        name: Its name.
        file: A file of manifests, a directory of them, or - for standard input. May be repeated.
        namespace: The namespace to use.
    """
    deadline = Deadline.from_flag(timeout)
    if file:
        if kind or only_region:
            raise UsageError("-f names the objects; leave out the kind, the name and --only-region")
        return await _delete_manifests(file, namespace, region, deadline, detach=detach)
    if kind is None or name is None:
        raise UsageError("give a kind and a name, as in `covey delete service web`, or -f FILE")
    namespace = DEFAULT_NAMESPACE if namespace is None else namespace
    if (wanted := parse_kind(kind)) not in _DELETABLE:
        *others, last = (each.plural for each in _DELETABLE.values())
        hint = _INSTEAD.get(wanted, "")
        raise UsageError(
            f"{RESOURCES[wanted].plural} cannot be deleted; only {', '.join(others)} and {last} "
            f"can{hint}"
        )
    if only_region is not None:
        if wanted is not Service:
            noun = RESOURCES[wanted].singular
            raise UsageError(f"--only-region applies only to services; --region picks a {noun}'s")
        region = await api_of_region(only_region, region, namespace, name)
    async with connect(region) as client:
        waits = await _delete(client, wanted, namespace, name, deadline, only_region)
        if wanted in (Service, Job):
            await warn_of_dependents(client, namespace, {name})
        return Exit.YES if detach else await run_waits(waits)


async def _delete_manifests(
    files: list[str], namespace: str | None, region: str | None, deadline: Deadline, *, detach: bool
) -> Exit:
    """An object that is missing does not keep the others from being deleted."""
    manifests = load_manifests(files, namespace)
    waits: list[Wait] = []
    gone: dict[str, set[str]] = {}
    missing = False
    async with connect(region) as client:
        for manifest in reversed(manifests):
            kind, metadata = KINDS[manifest.kind], manifest.metadata
            try:
                waits += await _delete(client, kind, metadata.namespace, metadata.name, deadline)
                if kind in (Service, Job):
                    gone.setdefault(metadata.namespace, set()).add(metadata.name)
            except NotFound as error:
                warn(str(error))
                missing = True
        for within, names in gone.items():
            await warn_of_dependents(client, within, names)
        outcome = Exit.YES if detach else await run_waits(waits)
    return outcome or (Exit.REFUSED if missing else Exit.YES)


async def _delete(
    client: Client,
    kind: Kind,
    namespace: str,
    name: str,
    deadline: Deadline,
    only_region: str | None = None,
) -> list[Wait]:
    """Returns the waits for what follows from it."""
    if kind is Service:
        return await _delete_service(client, namespace, name, only_region, deadline)
    gone = await client.delete(kind, name, namespace=namespace)
    if isinstance(gone, Node):
        say(f"{name}: deleted. Its agent cannot rejoin until its directory is deleted.")
        await say_volumes_stranded(client, name)
        return [NodeWait(client, gone, deadline).until_vacated]
    say(f"{object_label(kind.__name__, gone.metadata.namespace, name)}: deleted")
    if isinstance(gone, Job):
        target = WaitTarget(client, namespace, name, gone.metadata.uid, deadline, kind=Job)
        return [partial(until_runs_stopped, target)]
    if isinstance(gone, Volume):
        say(
            f"Its data stays on {gone.spec.node}, in {volume_directory(gone)} under the "
            "agent's directory, until you remove it."
        )
    return []


async def _delete_service(
    client: Client, namespace: str, name: str, only_region: str | None, deadline: Deadline
) -> list[Wait]:
    """Returns the waits for its tasks to stop."""
    rollout = None if only_region else await rollout_of(client, namespace, name)
    deleted = await client.delete(Service, name, namespace=namespace, only_region=only_region)
    place = rollout.region if rollout else only_region
    target = WaitTarget(client, namespace, name, deleted.metadata.uid, deadline, place=place)
    say(f"{target.label}: deleted")
    await say_volumes_left(client, deleted, place)
    here: list[Wait] = [
        partial(until_stopped, target, deleted),
        partial(until_runs_stopped, target),
    ]
    if rollout is None:
        return here
    return [*here, *waits_for_other_regions(replace(target, place=None), rollout, deleted)]
