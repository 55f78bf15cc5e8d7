"""Endpoints as a function of the store. Nothing is registered, so nothing can be left behind."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import TasksByService
from covey.schemas import Metadata, Node, Service, ServiceVersion, Task
from covey.schemas.api.endpoints import Address, Endpoints


class _Offer(NamedTuple):
    """What one task adds to one endpoint."""

    endpoint: str
    version: int
    tags: tuple[str, ...]
    address: Address


def endpoints_of(view: View, service: Service) -> list[Endpoints]:
    """The endpoints in the service's spec, and any that a task of another version still serves."""
    offers: defaultdict[str, list[_Offer]] = defaultdict(list)
    for task in tasks_of(view, service):
        for offer in _offers(view, task):
            offers[offer.endpoint].append(offer)
    return [
        Endpoints(
            metadata=Metadata(
                name=name,
                namespace=service.metadata.namespace,
                uid=f"{service.metadata.uid}-{name}",
                labels=service.metadata.labels,
                owner=service.as_owner,
            ),
            service=service.metadata.name,
            tags=_usual_tags(offers[name]) if offers[name] else service.spec.endpoints[name].tags,
            addresses=tuple(sorted((o.address for o in offers[name]), key=lambda a: a.task)),
        )
        for name in sorted({*service.spec.endpoints, *offers})
    ]


def tasks_of(view: View, service: Service) -> list[Task]:
    """The service's tasks, without those of a deleted service of the same name."""
    tasks = view.index(TasksByService)[service.metadata.key].values()
    return [task for task in tasks if task.metadata.owner_uid == service.metadata.uid]


def _offers(view: View, task: Task) -> Iterator[_Offer]:
    presumed = task.status.presumed_ready and task.wanted
    if not ((task.serving or presumed) and task.placement):
        return
    # The task's own version, so that an in-place change keeps to the rollout's pace.
    version = view.get(ServiceVersion, task.version_key)
    node = view.get(Node, task.placement.node)
    if not (version and node):
        return
    for name, endpoint in version.spec.endpoints.items():
        port, status = version.spec.task.ports[endpoint.port], node.status
        address = Address(
            host=port.reachable_address(status.address, loopback_only=status.best_effort),
            port=task.placement.ports[endpoint.port],
            task=task.metadata.name,
            node=node.metadata.name,
        )
        yield _Offer(name, task.spec.version, endpoint.tags, address)


def _usual_tags(offers: list[_Offer]) -> tuple[str, ...]:
    """The tags of the version with most addresses, so a lone canary cannot reroute the rest."""
    counts = Counter(offer.version for offer in offers)
    return min(offers, key=lambda offer: (-counts[offer.version], offer.version)).tags
