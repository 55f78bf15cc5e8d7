"""`covey cancel`."""

from functools import partial

from covey.cli.config import connect
from covey.cli.exits import Exit
from covey.cli.options import Detach, Namespace, Region, Timeout
from covey.cli.output.text import say
from covey.cli.wait.loop import Deadline, run_waits
from covey.cli.wait.run import find_run, until_cancelled
from covey.cli.wait.target import WaitTarget
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE


async def cancel(
    run: str,
    /,
    *,
    namespace: Namespace = DEFAULT_NAMESPACE,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Stop a run's tasks, start no more of them, and wait until it has ended.

    Args:
        run: The run's name, from `covey get runs`.
    """
    deadline = Deadline.from_flag(timeout)
    async with connect(region) as client:
        target = await find_run(WaitTarget(client, namespace, run, "", deadline, region))
        await client.cancel_run(run, namespace=namespace)
        say(f"{target.label}: cancelling")
        return Exit.YES if detach else await run_waits([partial(until_cancelled, target)])
