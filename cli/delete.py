"""`covey delete`."""

from functools import partial

from ..schemas import Node, Service
from ..schemas.api import PLURALS
from ..schemas.metadata import DEFAULT_NAMESPACE
from .connection import connect
from .emptying import NodeWait
from .exits import Exit, UsageError
from .kinds import parse_kind
from .options import Detach, Namespace, Region, Timeout
from .outcome import outcome_of
from .patience import Patience
from .subject import Subject
from .text import say, service_label
from .waiting import Wait


async def delete(
    kind: str,
    name: str,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Delete a service or a node, and wait for its tasks.

    A service's tasks are stopped. A node's are given up as orphaned and replaced, so drain a
    node that still works first.

    Parameters
    ----------
    kind
        service or node.
    name
        Its name.
    """
    patience = Patience.from_flag(timeout)
    if (wanted := parse_kind(kind)) not in (Service, Node):
        raise UsageError(f"{PLURALS[wanted]} cannot be deleted; only services and nodes can")
    async with connect(region) as client:
        if wanted is Node:
            node = await client.delete(Node, name)
            say(f"{name}: deleted. Its agent stays out until the agent's directory is deleted.")
            if detach:
                return Exit.YES
            return await outcome_of([NodeWait(client, node, patience).until_given_up])
        deleted = await client.delete(Service, name, namespace=namespace)
        say(f"{service_label(namespace, name)}: deleted")
        if detach:
            return Exit.YES
        wait = Wait(Subject(client, namespace, name, deleted.metadata.uid, patience))
        return await outcome_of([partial(wait.until_stopped, deleted)])
