"""`covey retry`."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from covey.cli.config import connect
from covey.cli.foreground.start import start_run
from covey.cli.options import Namespace, Region
from covey.cli.wait.loop import Deadline
from covey.cli.wait.run import find_run
from covey.cli.wait.target import WaitTarget
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE


async def retry(
    run: str,
    /,
    *,
    detach: Annotated[bool, Parameter(name=["--detach", "-d"])] = False,
    namespace: Namespace = DEFAULT_NAMESPACE,
    region: Region = None,
) -> int:
    """Start a new run of the slots that did not succeed, and follow it as `covey run` does.

    Args:
        run: The run's name, from `covey get runs`.
        detach: Print the new run's name, and do not wait.
    """
    async with connect(region) as client:
        target = await find_run(WaitTarget(client, namespace, run, "", Deadline(), region))
        start = partial(client.retry_run, run, namespace=namespace)
        return await start_run(target, start, detach=detach)
