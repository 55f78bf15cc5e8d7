"""Which of a stack's unchanged services need no wait. It takes two requests, not two for each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from covey.cli.wait.loop import Succeeded, ask_once
from covey.cli.wait.service import Replicas, check_settled, surplus_of
from covey.client import Client, ClientError
from covey.schemas import Service, Task

Counts = Mapping[str, int | None]
"""By each service's uid, the replicas in its manifest."""


async def already_settled(client: Client, namespace: str, counts: Counts) -> dict[str, Succeeded]:
    """By uid. Any other service is left to a wait of its own, which also outlasts an outage."""
    if len(counts) < 2:
        return {}
    with suppress(ClientError):
        services = await ask_once(lambda: client.list(Service, namespace=namespace))
        own = [each for each in services if each.metadata.uid in counts]
        # In a namespace that is mostly another's, listing every task would cost more than it saves.
        if 2 * _desired(own) >= _desired(services):
            tasks = await ask_once(lambda: client.list(Task, namespace=namespace, finished=False))
            return settled(own, tasks, counts)
    return {}


def settled(
    services: Sequence[Service], tasks: Sequence[Task], counts: Counts
) -> dict[str, Succeeded]:
    owned = defaultdict[str | None, list[Task]](list)
    for task in tasks:
        owned[task.metadata.owner_uid].append(task)
    found: dict[str, Succeeded] = {}
    for service in services:
        uid = service.metadata.uid
        replicas = service.spec.replicas if counts[uid] is None else counts[uid]
        if replicas is not None and surplus_of(owned[uid], replicas):
            continue
        if isinstance(result := check_settled(replicas, Replicas(service)), Succeeded):
            found[uid] = result
    return found


def _desired(services: Sequence[Service]) -> int:
    return sum(each.status.desired for each in services)
