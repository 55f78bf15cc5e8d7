"""When a wait for a multi-region rollout is over, and what it then says."""

from collections.abc import Callable, Collection, Iterable, Iterator

from covey.cli.output.deployments import Command, promote_or_abort
from covey.cli.output.multiregion import awaits_promotion, is_paused, progress_of, rollback
from covey.cli.wait.loop import WATCHER_SECONDS, Failed, Pending, Result, Succeeded
from covey.schemas import DeploymentState as State
from covey.schemas import ServiceSpec
from covey.schemas.api.regions import RegionalRollout, RegionRow, Verdict
from covey.schemas.manifest.models.policies import UpdatePolicy
from covey.schemas.objects.deployment import RolloutId

Goal = Callable[[RegionalRollout, Command], Succeeded | Failed | None]
"""`deployed`, `aborted` or `unblocked`, with its first argument. None means "not yet"."""


def check_rollout(
    goal: Goal,
    followed: RolloutId,
    spec: ServiceSpec | None,
    rollout: RegionalRollout,
    command: Command,
) -> Result:
    """Without `--timeout`, it waits for as long as the regions make progress, or are paused.

    Nor has it a limit while a region waits for a hook or a dependency, which have their own.
    """
    if rollout.id != followed:
        if rollout.deleting:
            return Failed("the service was deleted meanwhile")
        return Failed(f"superseded by another rollout, which began in {rollout.id.origin}")
    if ended := goal(rollout, command):
        return ended
    if any(is_paused(row) and not row.aborted for row in rollout.regions):
        return Pending(marker=marker(rollout))
    if spec and (spec.update.before or spec.depends_on) and any(map(_is_held, rollout.regions)):
        return Pending(marker=marker(rollout))
    deadline = (spec.update if spec else UpdatePolicy()).deadline.total_seconds()
    bake = spec.multiregion.bake.total_seconds() if spec and spec.multiregion else 0
    return Pending(limit=deadline + bake + WATCHER_SECONDS, marker=marker(rollout))


def marker(rollout: RegionalRollout) -> object:
    """It changes when a region makes progress, and not when a report merely grows older."""
    return list(map(progress_of, rollout.regions))


def deployed(
    on_failure: str | None, rollout: RegionalRollout, command: Command
) -> Succeeded | Failed | None:
    """`on_failure` is the manifest's, if that is at hand."""
    if rollout.verdict is Verdict.SUCCESSFUL:
        return Succeeded(_success(rollout))
    if rollout.verdict is Verdict.UNSUCCESSFUL:
        lines = [*_causes(rollout.regions), _advice(rollout, on_failure, command)]
        return Failed("\n".join(["the rollout cannot succeed.", *lines]))
    moving = [
        row
        for row in _participating(rollout)
        if row.state is State.RUNNING and row.reachable and not is_paused(row)
    ]
    waiting = [row for row in _participating(rollout) if awaits_promotion(row)]
    # Canaries that are still starting elsewhere may yet fail, and a promotion covers them too.
    if waiting and all(map(awaits_promotion, moving)):
        return Succeeded(
            f"the canaries in {_names(waiting)} are healthy. {promote_or_abort(command)}"
        )
    return None


def aborted(
    regions: Collection[str], rollout: RegionalRollout, _: Command
) -> Succeeded | Failed | None:
    rows = [row for row in rollout.regions if row.name in regions]
    absent = [row for row in rows if row.skipped and not row.reachable and not _is_done(row)]
    rows = [row for row in rows if row not in absent]
    if not all(map(_is_done, rows)):
        return None
    if late := [row for row in rows if row.state is State.SUCCESSFUL]:
        return Failed(f"the abort came too late: the rollout had succeeded in {_names(late)}")
    if stuck := [row for row in rows if (undone := rollback(row)) and undone.given_up]:
        return Failed(f"aborted, but the rollback did not succeed in {_names(stuck)}")
    parts = {
        "Rolled back in {}.": [row for row in rows if rollback(row)],
        "Nothing is rolled back in {}.": [row for row in rows if not rollback(row)],
        "The abort takes effect in {} once it is reachable.": absent,
    }
    sentences = [text.format(_names(some)) for text, some in parts.items() if some]
    return Succeeded(" ".join(["aborted.", *sentences]))


def unblocked(
    regions: Collection[str], rollout: RegionalRollout, _: Command
) -> Succeeded | Failed | None:
    rows = [row for row in rollout.regions if row.name in regions]
    if causes := list(_causes(rows)):
        return Failed("\n".join(["the unblock came too late.", *causes]))
    if all(row.state is State.SUCCESSFUL for row in rows):
        return Succeeded(f"unblocked; the new version stays in {_names(rows)}")
    return None


def has_stragglers(rollout: RegionalRollout) -> bool:
    """Whether a region that can be reached has yet to act on the rollout's success."""
    behind = (row.reachable and not row.state.finished for row in _participating(rollout))
    return rollout.verdict is Verdict.SUCCESSFUL and any(behind)


def _participating(rollout: RegionalRollout) -> list[RegionRow]:
    return [row for row in rollout.regions if not (row.skipped or row.dropped)]


def _names(rows: Iterable[RegionRow]) -> str:
    return ", ".join(row.name for row in rows)


def _is_held(row: RegionRow) -> bool:
    running = row.reachable and row.state is State.RUNNING
    return running and bool(row.report and not row.report.cleared)


def _is_done(row: RegionRow) -> bool:
    undone = rollback(row)
    return row.state.finished and (undone is None or undone.finished)


def _success(rollout: RegionalRollout) -> str:
    listed = [row for row in rollout.regions if not row.dropped]
    left_out = [row for row in listed if row.skipped and row.state is not State.SUCCESSFUL]
    text = f"deployed in {_names(row for row in listed if row not in left_out)}"
    return f"{text}, without {_names(left_out)}" if left_out else text


def _causes(rows: Iterable[RegionRow]) -> Iterator[str]:
    for row in rows:
        if row.state.given_up and row.report:
            how = "failed" if row.state is State.FAILED else "was cancelled"
            yield f"{row.name} {how}: {row.report.reason}"


def _advice(rollout: RegionalRollout, on_failure: str | None, command: Command) -> str:
    if not (held := _left_blocked(rollout, on_failure)):
        return "Fix the cause, and run `covey apply` again."
    if on_failure:
        where = f"The rollout is blocked in {_names(held)}."
    else:
        where = f"The rollout is blocked in {_names(held)}, unless the failure spreads there."
    return (
        f"{where} Keep the new version there with {command('unblock')}, "
        f"or roll it back with {command('abort')}."
    )


def _left_blocked(rollout: RegionalRollout, on_failure: str | None) -> list[RegionRow]:
    """The regions that are blocked or will be, as they do not follow another into failure."""
    rows = _participating(rollout)
    if on_failure == "fail-all" or any(row.state is State.CANCELLED for row in rows):
        return []
    if on_failure == "fail-remaining":
        rows = rows[: next((i for i, row in enumerate(rows) if row.state.given_up), None)]
    return [row for row in rows if not (row.state.finished or row.aborted)]
