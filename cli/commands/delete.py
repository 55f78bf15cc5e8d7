"""`covey delete`."""

from dataclasses import replace
from functools import partial

from covey.cli.config import connect
from covey.cli.exits import Exit, UsageError
from covey.cli.kinds import parse_kind
from covey.cli.multiregion.delete import waits_for_other_regions
from covey.cli.multiregion.lookup import api_of_region, rollout_of
from covey.cli.options import Detach, Namespace, OnlyRegion, Region, Timeout
from covey.cli.output.tables import volume_directory
from covey.cli.output.text import say, service_label
from covey.cli.output.volumes import say_volumes_left, say_volumes_stranded
from covey.cli.wait.loop import Deadline, run_waits
from covey.cli.wait.node import NodeWait
from covey.cli.wait.service import ServiceWait
from covey.cli.wait.target import WaitTarget
from covey.schemas import Config, Node, Secret, Service, Volume
from covey.schemas.api.core import PLURALS
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE


async def delete(
    kind: str,
    name: str,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    only_region: OnlyRegion = None,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Delete a service, node, secret, config or volume.

    A service's tasks are stopped, in all of its regions, and its volumes are kept. A node's tasks
    are given up as orphaned and replaced, so drain a node that still works first. Both are waited
    for. The other kinds cannot be deleted while they are in use.

    Parameters
    ----------
    kind
        service, node, secret, config or volume.
    name
        Its name.
    """
    deadline = Deadline.from_flag(timeout)
    if (wanted := parse_kind(kind)) not in (Service, Node, Secret, Config, Volume):
        hint = "; `covey region remove` parts two regions" if PLURALS[wanted] == "regions" else ""
        raise UsageError(
            f"{PLURALS[wanted]} cannot be deleted; only services, nodes, secrets, "
            f"configs and volumes can{hint}"
        )
    if only_region is not None:
        if wanted is not Service:
            noun = wanted.__name__.lower()
            raise UsageError(f"--only-region applies only to services; --region picks a {noun}'s")
        region = await api_of_region(only_region, region, namespace, name)
    async with connect(region) as client:
        if wanted is Node:
            node = await client.delete(Node, name)
            say(f"{name}: deleted. Its agent stays out until the agent's directory is deleted.")
            await say_volumes_stranded(client, name)
            if detach:
                return Exit.YES
            return await run_waits([NodeWait(client, node, deadline).until_given_up])
        if wanted is not Service:
            gone = await client.delete(wanted, name, namespace=namespace)
            say(f"{wanted.__name__.lower()} {service_label(namespace, name)}: deleted")
            if isinstance(gone, Volume):
                say(
                    f"Its data stays on {gone.spec.node}, in {volume_directory(gone)} under the "
                    "agent's directory, until you remove it."
                )
            return Exit.YES
        rollout = None if only_region else await rollout_of(client, namespace, name)
        deleted = await client.delete(Service, name, namespace=namespace, only_region=only_region)
        place = rollout.region if rollout else only_region
        target = WaitTarget(client, namespace, name, deleted.metadata.uid, deadline, place=place)
        say(f"{target.label}: deleted")
        await say_volumes_left(client, deleted, place)
        others = (
            waits_for_other_regions(replace(target, place=None), rollout, deleted)
            if rollout
            else []
        )
        if detach:
            return Exit.YES
        return await run_waits([partial(ServiceWait(target).until_stopped, deleted), *others])
