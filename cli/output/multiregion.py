"""A multi-region rollout's progress, with a row for each region."""

from collections.abc import Iterator

from covey.cli.output.deployments import Command
from covey.cli.output.text import last_contact, table
from covey.schemas import DeploymentState as State
from covey.schemas.api.regions import RegionalRollout, RegionRow, Verdict

_ROLLBACKS = {
    State.SUCCESSFUL: "Rolled back.",
    State.FAILED: "The rollback failed.",
    State.CANCELLED: "The rollback was cancelled.",
}


def rollout_table(rollout: RegionalRollout, command: Command) -> str:
    rows = [
        (row.name, state(row), _version(row), _updated(row), note(row)) for row in rollout.regions
    ]
    headings = ("REGION", "STATE", "VERSION", "UPDATED", "NOTE")
    return "\n".join([table(headings, rows), *_hints(rollout, command)])


def changes(before: RegionalRollout | None, now: RegionalRollout, command: Command) -> list[str]:
    """A line for each region that has changed. A report that merely grows older is no change."""
    known = {row.name: progress_of(row) for row in before.regions} if before else {}
    shown = set(_hints(before, command)) if before else set[str]()
    lines = [_line(row) for row in now.regions if progress_of(row) != known.get(row.name)]
    return lines + [hint for hint in _hints(now, command) if hint not in shown]


def progress_of(row: RegionRow) -> tuple[object, ...]:
    return state(row), row.reachable, _version(row), _updated(row), _activity(row)


def state(row: RegionRow) -> str:
    """One word, for `awk`."""
    if row.dropped:
        return "dropped"
    flags = {"paused": is_paused(row), "skipped": row.skipped and not row.aborted}
    return ",".join([row.state, *(flag for flag, raised in flags.items() if raised)])


def note(row: RegionRow) -> str:
    unreachable = (
        "" if row.reachable else f"Unreachable, {last_contact(row.last_heard, row.problem)}."
    )
    return " ".join(filter(None, [unreachable, _activity(row)]))


def is_paused(row: RegionRow) -> bool:
    return bool(row.report and row.report.paused)


def awaits_promotion(row: RegionRow) -> bool:
    """The report alone can lag behind a promotion or an abort."""
    waiting = row.state is State.RUNNING and bool(row.report and row.report.awaiting_promotion)
    return waiting and not (row.promoted or row.aborted)


def rollback(row: RegionRow) -> State | None:
    return row.report.rollback if row.report else None


def _hints(rollout: RegionalRollout, command: Command) -> Iterator[str]:
    if not rollout.watched:
        yield (
            f"The deployment watcher of {rollout.region} has no leader, "
            "so the rollout cannot progress there, and this may be out of date."
        )
    for row in rollout.regions:
        settled = row.state.finished or rollout.verdict is Verdict.SUCCESSFUL
        if not (row.reachable or row.skipped or row.dropped or settled):
            yield f"Still trying {row.name}. Continue without it with {command('skip', row.name)}."
    if any(map(is_paused, rollout.regions)):
        yield f"It is paused. To continue, run {command('resume')}."


def _line(row: RegionRow) -> str:
    counts = f", version {_version(row)}, {_updated(row)} updated" if _version(row) else ""
    return f"{row.name}: {state(row)}{counts}{f'. {note(row)}' if note(row) else ''}"


def _version(row: RegionRow) -> int | None:
    return row.report.version if row.report else None


def _updated(row: RegionRow) -> int | None:
    return row.report.progress if row.report and row.report.version else None


def _activity(row: RegionRow) -> str:
    if row.dropped:
        return "The service is deleted there once the rollout has succeeded."
    if row.aborted and not row.state.finished:
        return "Aborting."
    if awaits_promotion(row):
        return "Its canaries are healthy, and await promotion."
    undone = rollback(row)
    after = _ROLLBACKS.get(undone, "Rolling back.") if undone else ""
    return " ".join(filter(None, [row.report and row.report.reason, after]))
