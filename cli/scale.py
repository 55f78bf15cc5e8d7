"""`covey scale`."""

from functools import partial

from ..schemas.metadata import DEFAULT_NAMESPACE
from .connection import connect
from .exits import Exit
from .options import Detach, Namespace, Region, Timeout, whole_number
from .outcome import outcome_of
from .patience import Patience
from .subject import Subject
from .text import counted, say, service_label
from .waiting import Wait


async def scale(
    service: str,
    replicas: str,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Set a service's replicas, and wait until they are ready and any others have ended.

    Parameters
    ----------
    service
        The service's name.
    replicas
        How many it should have.
    """
    patience = Patience.from_flag(timeout)
    count = whole_number("the number of replicas", replicas)
    async with connect(region) as client:
        scaled = await client.scale(service, count, namespace=namespace)
        say(f"{service_label(namespace, service)}: scaled to {counted(count, 'replica')}")
        if detach:
            return Exit.YES
        wait = Wait(Subject(client, namespace, service, scaled.metadata.uid, patience))
        return await outcome_of([partial(wait.until_settled, count)])
