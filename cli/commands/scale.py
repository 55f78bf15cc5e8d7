"""`covey scale`."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from covey.cli.config import connect
from covey.cli.exits import Exit
from covey.cli.options import Detach, Namespace, Region, ServiceName, Timeout, whole_number
from covey.cli.output.text import counted, say, service_label
from covey.cli.output.volumes import say_volumes, volumes_scaled
from covey.cli.wait.deployment import DeploymentWait
from covey.cli.wait.loop import Deadline, run_waits
from covey.cli.wait.service import until_settled
from covey.cli.wait.target import WaitTarget
from covey.schemas import Service
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE


async def scale(
    service: ServiceName,
    replicas: Annotated[str, Parameter(help="How many it should have.")],
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Set a service's replicas, and wait until they are ready and any others have ended."""
    deadline = Deadline.from_flag(timeout)
    count = whole_number("the number of replicas", replicas)
    async with connect(region) as client:
        before = await client.get(Service, service, namespace=namespace)
        volumes = await volumes_scaled(client, before, count)
        scaled = await client.scale(service, count, namespace=namespace)
        rollout, message = scaled.rollout, f"scaled to {counted(count, 'replica')}"
        if began := rollout.deployment != before.rollout.deployment:
            message += f", deploying version {rollout.version}"
        label = service_label(namespace, service)
        say(f"{label}: {message}")
        say_volumes(label, volumes)
        if detach:
            return Exit.YES
        target = WaitTarget(client, namespace, service, scaled.metadata.uid, deadline, region)
        if began:
            wait = partial(DeploymentWait(target).until_deployed, rollout.deployment)
        else:
            wait = partial(until_settled, target, count)
        return await run_waits([wait])
