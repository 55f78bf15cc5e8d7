"""The `covey rollout` actions, for a service that runs in several regions."""

from functools import partial

from covey.cli.exits import Exit
from covey.cli.multiregion import checks
from covey.cli.multiregion.lookup import current_rollout, not_multiregion, rollout_of
from covey.cli.multiregion.wait import MultiregionWait
from covey.cli.output.deployments import say_action
from covey.cli.output.text import say
from covey.cli.wait.loop import run_waits
from covey.cli.wait.target import WaitTarget
from covey.schemas import DeploymentState
from covey.schemas.api.regions import RegionalRollout, RolloutAction

_MESSAGES: dict[RolloutAction, str] = {
    "pause": "paused in {}",
    "resume": "resuming in {}",
    "promote": "promoting in {}",
    "abort": "aborting in {}",
    "unblock": "unblocking in {}",
    "skip": "continuing without {}, which catches up when it can",
    "undo": "rolling back to an earlier spec in {}",
    "restart": "restarting in {}",
}


async def rollout_for(
    target: WaitTarget, verb: RolloutAction, only: str | None
) -> RegionalRollout | None:
    """The multi-region rollout to act on, or None if the action is for the local deployment."""
    client, namespace, name = target.client, target.namespace, target.name
    if rollout := await current_rollout(client, namespace, name):
        return rollout
    multiregion_only = verb in ("unblock", "skip")
    if only is None and not multiregion_only:
        return None
    if not (rollout := await rollout_of(client, namespace, name)):
        what = f"`covey rollout {verb}`" if multiregion_only else "--only-region"
        raise await not_multiregion(client, namespace, name, what)
    # This region has moved on from the rollout, to a deployment of its own.
    return None if only == rollout.region and not multiregion_only else rollout


async def follow(
    target: WaitTarget,
    rollout: RegionalRollout,
    verb: RolloutAction,
    regions: list[str],
    *,
    detach: bool,
) -> Exit:
    """Say what was asked of the `regions`, and wait for the outcome."""
    say_action(target.label, verb, _MESSAGES[verb].format(", ".join(regions)), target.command)
    for row in rollout.regions:
        if row.name in regions and not row.reachable and verb != "skip":
            say(f"{target.label}: {row.name} cannot be reached, and will do so when it returns")
    if detach:
        return Exit.YES
    wait = MultiregionWait(target, rollout)
    goal = {"abort": checks.aborted, "unblock": checks.unblocked}.get(verb)
    return await run_waits(
        [partial(wait.until, partial(goal, regions)) if goal else wait.until_deployed]
    )


def affected_regions(
    before: RegionalRollout, after: RegionalRollout, verb: RolloutAction, only: str | None
) -> list[str]:
    """The regions that an action applies to. Some may have acted before the API answers."""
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
