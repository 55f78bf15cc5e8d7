"""`covey delete`."""

from functools import partial

from ..schemas import Service
from ..schemas.api import PLURALS
from ..schemas.metadata import DEFAULT_NAMESPACE
from .connection import connect
from .exits import Exit, UsageError
from .kinds import parse_kind
from .options import Detach, Namespace, Region, Timeout
from .patience import Patience
from .text import say, service_label
from .waiting import Wait, outcome_of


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
    """Delete a service, and wait until each of its tasks has ended or is lost.

    Parameters
    ----------
    kind
        service.
    name
        The service's name.
    """
    patience = Patience.from_flag(timeout)
    if (wanted := parse_kind(kind)) is not Service:
        raise UsageError(f"{PLURALS[wanted]} cannot be deleted; only services can")
    async with connect(region) as client:
        deleted = await client.delete(Service, name, namespace=namespace)
        say(f"{service_label(namespace, name)}: deleted")
        if detach:
            return Exit.YES
        wait = Wait(client, namespace, name, deleted.metadata.uid, patience)
        return await outcome_of([partial(wait.until_stopped, deleted)])
