"""Whether a service is a multi-region one, and which API a command about it goes to."""

from collections.abc import Iterable
from contextlib import suppress

from covey.cli.config import client_file_regions, connect
from covey.cli.output.text import service_label
from covey.client import Client, NotFound
from covey.schemas import CoveyError, Deployment, Service
from covey.schemas.api.regions import RegionalRollout
from covey.schemas.errors import quoted


async def rollout_of(client: Client, namespace: str, name: str) -> RegionalRollout | None:
    """None for a service of one region, or one that has been deleted."""
    with suppress(NotFound):
        rollout = await client.regional_rollout(name, namespace=namespace)
        return None if rollout.deleting else rollout
    return None


async def not_multiregion(client: Client, namespace: str, name: str, what: str) -> CoveyError:
    """The error for using `what` on it. Raises `NotFound` if there is no such service at all."""
    await client.get(Service, name, namespace=namespace)
    label = service_label(namespace, name)
    return CoveyError(f"{what} is for multi-region services, and {label} runs in one region only")


async def api_of_region(only: str, region: str | None, namespace: str, name: str) -> str | None:
    """The `--region` that reaches region `only` itself, for actions that only it can take."""
    known = only in client_file_regions()
    async with connect(only if known else region) as client:
        rollout = await rollout_of(client, namespace, name)
        if rollout is None:
            raise await not_multiregion(client, namespace, name, "--only-region")
    if rollout.region != only:
        raise CoveyError(
            f"--only-region needs the API of region {quoted(only)} itself, which is not in the "
            "client file; run `covey login` with its URL, or point COVEY_URL at it"
        )
    return only if known else region


def requested_deployment(service: Service, deployments: Iterable[Deployment]) -> str:
    """The current deployment or, if that is an automatic rollback, the one that it undoes."""
    name = service.rollout.deployment
    undoes = {each.status.rolled_back_by: each.metadata.name for each in deployments}
    while name in undoes:
        name = undoes[name]
    return name


def is_overtaken(rollout: RegionalRollout, service: Service, deployments: list[Deployment]) -> bool:
    """Whether the region has finished its part, and has since begun a local deployment."""
    own = next((row for row in rollout.regions if row.name == rollout.region), None)
    if own is None or own.dropped or not own.state.finished:
        return False
    name = requested_deployment(service, deployments)
    asked = next((each for each in deployments if each.metadata.name == name), None)
    if asked is None or asked.spec.rollout:
        return False
    part = next((each for each in deployments if each.spec.rollout == rollout.id), None)
    # A part that never started leaves an older deployment in force.
    began, part_began = asked.metadata.created_at, part and part.metadata.created_at
    return not (began and part_began) or began > part_began


async def current_rollout(client: Client, namespace: str, name: str) -> RegionalRollout | None:
    """The multi-region rollout, unless this region has since begun a deployment of its own."""
    rollout = await rollout_of(client, namespace, name)
    if rollout:
        with suppress(NotFound):
            service = await client.get(Service, name, namespace=namespace)
            deployments = await client.list(Deployment, namespace=namespace, service=name)
            return None if is_overtaken(rollout, service, deployments) else rollout
    return rollout
