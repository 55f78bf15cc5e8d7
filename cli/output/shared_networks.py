"""What `describe`, `plan` and `apply` say of shared networks (`network.join`)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from covey.cli.output.text import service_label
from covey.client import Client
from covey.schemas import Job, JobManifest, Manifest, Service
from covey.schemas.errors import CoveyError, some_of
from covey.schemas.objects.kind_info import AnyManifest

_Workload = Service | Job | Manifest | JobManifest


async def joined_with(client: Client, service: Service) -> str | None:
    if not (networks := service.spec.task.network.joined):
        return None
    members, sees_all = _members(await _stored(client)), await _sees_all(client)
    alone = "nobody else" if sees_all else "nobody else that this token can see"
    return "; ".join(
        f"{some_of(sorted(members[network] - {service.metadata.key})) or alone} on {network}"
        for network in networks
    )


async def join_notes(client: Client, manifests: Sequence[AnyManifest]) -> list[str]:
    """A misspelt network is valid. Only a token of every namespace can tell that it is unshared."""
    coming = {m.metadata.key: m for m in manifests if isinstance(m, Manifest | JobManifest)}
    if not any(each.spec.task.network.join for each in coming.values()):
        return []
    members: Mapping[str, set[str]] = {}
    with suppress(CoveyError):  # An apply has been stored by now, and must not seem to have failed.
        if await _sees_all(client):
            members = _members(await _stored(client) | coming)
    return [
        f"{some_of([service_label(*key.split('/')) for key in own])}: "
        f"no other namespace has joined the network {network} yet"
        for network, keys in sorted(members.items())
        if (own := sorted(keys & coming.keys()))
        and len({key.partition("/")[0] for key in keys}) == 1
    ]


async def _stored(client: Client) -> dict[str, _Workload]:
    stored = *await client.list(Service), *await client.list(Job)
    return {each.metadata.key: each for each in stored}


async def _sees_all(client: Client) -> bool:
    return not (await client.whoami()).grant.namespaces


def _members(workloads: Mapping[str, _Workload]) -> defaultdict[str, set[str]]:
    """By network. A job that gives none has those of the service that it takes its task from."""
    members = defaultdict[str, set[str]](set)
    for key, each in workloads.items():
        join = each.spec.task.network.join
        if join is None and isinstance(each, Job | JobManifest) and each.spec.from_:
            base = workloads.get(f"{each.metadata.namespace}/{each.spec.from_}")
            join = base.spec.task.network.join if base else None
        for network in join or ():
            members[network].add(key)
    return members
