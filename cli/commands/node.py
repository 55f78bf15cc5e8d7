"""`covey node`."""

from collections.abc import Iterable
from typing import Annotated

from cyclopts import App, Parameter

from covey.cli.config import connect
from covey.cli.exits import Exit, UsageError
from covey.cli.options import Detach, Region, Timeout
from covey.cli.output.text import local_time, pairs, say, service_label
from covey.cli.output.volumes import say_pinned_tasks
from covey.cli.wait.loop import Deadline, duration_flag, run_waits
from covey.cli.wait.node import NodeWait
from covey.schemas import Availability, Task
from covey.schemas.errors import quoted, some_of

node = App(name="node")

NodeName = Annotated[str, Parameter(help="The node's name.")]


@node.command
async def cordon(name: NodeName, /, *, region: Region = None) -> None:
    """Stop placing tasks on a node. Its tasks keep running, and any drain is cancelled."""
    async with connect(region) as client:
        await client.set_availability(name, Availability.CORDONED)
    say(f"{name}: cordoned")


@node.command
async def uncordon(name: NodeName, /, *, region: Region = None) -> None:
    """Let a cordoned or drained node take tasks again."""
    async with connect(region) as client:
        await client.set_availability(name, Availability.ACTIVE)
    say(f"{name}: active")


@node.command
async def drain(
    name: NodeName,
    /,
    *,
    deadline: str | None = None,
    detach: Detach = False,
    timeout: Timeout = None,
    region: Region = None,
) -> Exit:
    """Move a node's tasks elsewhere, and wait until each has ended there.

    Tasks with named volumes cannot move. They are listed first, and then stopped,
    update.parallelism at a time. The tasks of runs are left to end, until the deadline.

    Args:
        deadline: After this long, stop the remaining tasks without waiting for their replacements.
            The default is 1h, or the deadline of a drain that is under way.
    """
    wait_until = Deadline.from_flag(timeout)
    allowed = None if deadline is None else duration_flag("--deadline", deadline)
    async with connect(region) as client:
        await say_pinned_tasks(client, name)
        draining = await client.set_availability(name, Availability.DRAINING, deadline=allowed)
        by = draining.spec.drain_by
        say(f"{name}: draining{f', with a deadline of {local_time(by)}' if by else ''}")
        tasks = await client.list(Task, node=name, finished=False)
        if runs := {
            service_label(t.metadata.namespace, t.spec.service) for t in tasks if t.spec.attempt
        }:
            say(f"It waits for these runs, and stops them at the deadline: {some_of(sorted(runs))}")
        if detach:
            return Exit.YES
        return await run_waits([NodeWait(client, draining, wait_until).until_drained])


@node.command
async def label(name: NodeName, /, *changes: str, region: Region = None) -> None:
    """Set and remove a node's labels.

    Args:
        changes: KEY=VALUE sets a label, and KEY- removes it.
    """
    labels = _parse_changes(changes)
    async with connect(region) as client:
        labelled = await client.label_node(name, labels)
    say(f"{name}: {pairs(labelled.metadata.labels) or 'no labels'}")


@node.command
async def invite(*, region: Region = None) -> None:
    """Print the command that adds a machine as a node. It holds credentials, and is reusable."""
    async with connect(region) as client:
        say(f"covey agent --join {await client.node_invitation()}")


@node.command
async def join_token(
    *, rotate: bool = False, from_seed: bool = False, region: Region = None
) -> None:
    """Print the token that an agent needs to join.

    Args:
        rotate: Replace it first. Earlier tokens and invitations stop working. Nodes that have
            already joined are not affected.
        from_seed: Derive the cluster's first join token from COVEY_CLUSTER_SEED, without asking the
            API.
    """
    if from_seed and rotate:
        raise UsageError("give --rotate or --from-seed, not both")
    if from_seed:
        say(_seeded_token())
        return
    async with connect(region) as client:
        say(await (client.rotate_join_token() if rotate else client.join_token()))


def _seeded_token() -> str:
    from covey.bus.crypto.sealing import JoinToken
    from covey.bus.settings import ControlPlaneSettings

    seed = ControlPlaneSettings.load().cluster_seed
    if seed is None:
        raise UsageError("--from-seed needs COVEY_CLUSTER_SEED")
    return str(JoinToken.from_seed(seed))


def _parse_changes(changes: Iterable[str]) -> dict[str, str | None]:
    labels: dict[str, str | None] = {}
    for change in changes:
        key, sets, value = change.partition("=")
        if not sets:
            if not key.endswith("-"):
                raise UsageError(f"{quoted(change)} is neither KEY=VALUE nor KEY-")
            key = key[:-1]
        if key in labels:
            raise UsageError(f"the label {quoted(key)} is named twice")
        labels[key] = value if sets else None
    if not labels:
        raise UsageError("name the labels: KEY=VALUE sets one, and KEY- removes one")
    return labels
