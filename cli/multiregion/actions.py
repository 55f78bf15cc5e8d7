"""The `covey rollout` verbs, for a rollout across regions."""

from functools import partial

from covey.cli.exits import Exit
from covey.cli.multiregion import checks
from covey.cli.multiregion.wait import MultiregionWait
from covey.cli.output.text import say
from covey.cli.wait.loop import run_waits
from covey.cli.wait.target import WaitTarget
from covey.schemas import DeploymentState
from covey.schemas.api.regions import RegionalRollout, Steering

_NEWS: dict[Steering, str] = {
    "pause": "paused in {}",
    "resume": "resuming in {}",
    "promote": "promoting in {}",
    "abort": "aborting in {}",
    "unblock": "unblocking in {}",
    "skip": "going on without {}, which catches up when it can",
    "undo": "returning to an earlier spec in {}",
    "restart": "restarting in {}",
}


async def steer(
    target: WaitTarget, before: RegionalRollout, verb: Steering, only: str | None, *, detach: bool
) -> Exit:
    rollout = await target.client.steer_regions(
        verb, target.name, namespace=target.namespace, only_region=only
    )
    return await follow(target, rollout, verb, chosen(before, rollout, verb, only), detach=detach)


async def follow(
    target: WaitTarget,
    rollout: RegionalRollout,
    verb: Steering,
    regions: list[str],
    *,
    detach: bool,
) -> Exit:
    """Say what was asked of the `regions`, and wait for what comes of it."""
    news = f"{target.label}: {_NEWS[verb].format(', '.join(regions))}"
    say(f"{news}; go on with {target.command('resume')}" if verb == "pause" else news)
    for row in rollout.regions:
        if row.name in regions and not row.reachable and verb != "skip":
            say(f"{target.label}: {row.name} cannot be reached, and acts on it when it hears")
    if detach:
        return Exit.YES
    wait = MultiregionWait(target, rollout)
    goal = {"abort": checks.aborted, "unblock": checks.unblocked}.get(verb)
    return await run_waits(
        [partial(wait.until, partial(goal, regions)) if goal else wait.until_deployed]
    )


def chosen(
    before: RegionalRollout, after: RegionalRollout, verb: Steering, only: str | None
) -> list[str]:
    """The regions that a request bears on. Some may have acted on it by the time of the answer."""
    if only:
        return [only]
    was = {row.name: row.state for row in before.regions} if before.id == after.id else {}
    rows = [
        row
        for row in after.regions
        if not row.dropped and was.get(row.name) is not DeploymentState.SUCCESSFUL
    ]
    if verb == "unblock":
        rows = [row for row in rows if DeploymentState.BLOCKED in (row.state, was.get(row.name))]
    return [row.name for row in rows]
