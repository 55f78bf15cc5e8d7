"""`covey delete`."""

from dataclasses import replace
from functools import partial

from covey.cli import options
from covey.cli.config import connect
from covey.cli.exits import Exit, UsageError
from covey.cli.kinds import naming_kinds, object_label, parse_kind
from covey.cli.multiregion.delete import waits_for_other_regions
from covey.cli.multiregion.lookup import api_of_region, rollout_of
from covey.cli.options import Detach, Namespace, OnlyRegion, Timeout
from covey.cli.output.tables import volume_directory
from covey.cli.output.text import say
from covey.cli.output.volumes import say_volumes_left, say_volumes_stranded
from covey.cli.wait.loop import Deadline, Wait, run_waits
from covey.cli.wait.node import NodeWait
from covey.cli.wait.service import until_stopped
from covey.cli.wait.target import WaitTarget
from covey.client import Client
from covey.schemas import Node, Service, Volume
from covey.schemas.objects.kinds import RESOURCES
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.region import Region

_DELETABLE = {kind: each for kind, each in RESOURCES.items() if each.write and kind is not Region}


@naming_kinds(each.singular for each in _DELETABLE.values())
async def delete(
    kind: str,
    name: str,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    only_region: OnlyRegion = None,
    detach: Detach = False,
    timeout: Timeout = None,
    region: options.Region = None,
) -> Exit:
    """Delete an object.

    A service's tasks are stopped, in all of its regions, and its volumes are kept. A node's tasks
    are marked orphaned and replaced, so drain a node that still works first. The command waits for
    both. A secret, config or volume cannot be deleted while it is in use.

    Args:
        kind: One of {kinds}.
        name: Its name.
    """
    deadline = Deadline.from_flag(timeout)
    if (wanted := parse_kind(kind)) not in _DELETABLE:
        *others, last = (each.plural for each in _DELETABLE.values())
        hint = "; use `covey region remove`" if wanted is Region else ""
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
        if wanted is Service:
            waits = await _delete_service(client, namespace, name, only_region, deadline)
        elif wanted is Node:
            node = await client.delete(Node, name)
            say(f"{name}: deleted. Its agent cannot rejoin until its directory is deleted.")
            await say_volumes_stranded(client, name)
            waits = [NodeWait(client, node, deadline).until_vacated]
        else:
            gone = await client.delete(wanted, name, namespace=namespace)
            say(f"{object_label(wanted.__name__, gone.metadata.namespace, name)}: deleted")
            if isinstance(gone, Volume):
                say(
                    f"Its data stays on {gone.spec.node}, in {volume_directory(gone)} under the "
                    "agent's directory, until you remove it."
                )
            return Exit.YES
        return Exit.YES if detach else await run_waits(waits)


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
    here = partial(until_stopped, target, deleted)
    if rollout is None:
        return [here]
    return [here, *waits_for_other_regions(replace(target, place=None), rollout, deleted)]
