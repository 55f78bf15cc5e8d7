"""What an apply would change, as a diff with task counts and warnings."""

import json
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from covey.cli.kinds import object_label
from covey.cli.output.schedules import firing_time
from covey.cli.output.stacks import member_label, stack_notes
from covey.cli.output.text import clean, counted, last_contact, service_label, table
from covey.cli.output.volumes import volume_notes
from covey.schemas import JobManifest, JobSpec, Manifest, ServiceSpec
from covey.schemas.api.core import Outcome
from covey.schemas.api.plan import Difference, Plan, RegionPlan
from covey.schemas.api.stacks import StackChanges
from covey.schemas.manifest.diff import Effect
from covey.schemas.objects.kind_info import AnyManifest

_EFFECTS = {Effect.NONE: "", Effect.IN_PLACE: "  (in place)", Effect.REPLACE: "  (replaces tasks)"}
_JOB_EFFECTS = dict.fromkeys(Effect, "")
"""A job's tasks are never changed. Its notes say whether a run starts."""
_BOLD, _RED, _GREEN, _YELLOW = 1, 31, 32, 33


class Line(NamedTuple):
    text: str
    style: int | None = None
    """An SGR code."""


def print_plans(
    plans: Sequence[Plan],
    manifests: Sequence[AnyManifest],
    apply_command: str | None,
    notes: Sequence[str] = (),
    stack: StackChanges | None = None,
) -> None:
    pairs = list(zip(plans, manifests, strict=True))
    # A stack has many members, and most plans change few.
    quiet = [plan for plan in plans if stack and _is_quiet(plan)]
    blocks = [list(render(*each)) for each in pairs if not (stack and _is_quiet(each[0]))]
    if stack:
        blocks += filter(None, [list(_stack(stack, quiet))])
    if notes:
        blocks.append(list(map(Line, notes)))
    if apply_command:
        advice = Line(f"To apply it, unless the {plans[0].kind.lower()} changes first:")
        blocks.append([advice, Line(f"  {apply_command}")])
    colour = _wants_colour()
    print("\n\n".join("\n".join(paint(line, colour) for line in block) for block in blocks))


def _is_quiet(plan: Plan) -> bool:
    tasks = plan.tasks
    moving = tasks.start or tasks.stop or tasks.replace or tasks.in_place
    return not (plan.changes_anything or moving or any(_warnings(plan)) or any(refusals_of(plan)))


def _stack(stack: StackChanges, unchanged: Sequence[Plan]) -> Iterator[Line]:
    for member in stack.pruned:
        volumes = "; its volumes would be kept" if member.kind in ("Service", "Job") else ""
        yield Line(f"{member_label(stack.namespace, member)}: would be deleted{volumes}", _RED)
    yield from (Line(note, _YELLOW) for note in stack_notes(stack, planned=True))
    if unchanged:
        names = (object_label(each.kind, None, each.name) for each in unchanged)
        yield Line(f"Unchanged: {', '.join(names)}.")


def _wants_colour() -> bool:
    return sys.stdout.isatty() and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"


def paint(line: Line, colour: bool) -> str:
    text = clean(line.text)
    return f"\x1b[{line.style}m{text}\x1b[0m" if colour and line.style else text


def render(plan: Plan, manifest: AnyManifest) -> Iterator[Line]:
    """One manifest. The differences are those of the region that was asked."""
    label = object_label(plan.kind, plan.namespace, plan.name)
    yield Line(f"{label}: {_headline(plan)}", _BOLD)
    effects = _JOB_EFFECTS if plan.kind == "Job" else _EFFECTS
    yield from (_difference(change, effects[change.effect]) for change in plan.changes)
    if isinstance(manifest, JobManifest):
        yield from (Line(f"  {note}") for note in _job_notes(plan, manifest.spec))
    elif not isinstance(manifest, Manifest):
        if plan.redeploys:
            yield Line(f"  It would also redeploy {', '.join(plan.redeploys)}.")
        return
    elif plan.regions:
        yield from _regions(plan.regions, manifest.spec)
        return
    else:
        yield Line(f"  Tasks: {_counts(plan)}.")
        yield from (Line(f"  {note}") for note in _notes(plan, manifest.spec))
    yield from (Line(f"  {warning}", _RED) for warning in _warnings(plan))


def _regions(rows: tuple[RegionPlan, ...], spec: ServiceSpec) -> Iterator[Line]:
    lines = table(("REGION", "OUTCOME", "VERSION", "TASKS"), map(_region_row, rows))
    yield from (Line(f"  {line}") for line in lines.split("\n"))
    for row in rows:
        if plan := row.forecast:
            yield from (Line(f"  {row.region}: {note}") for note in _notes(plan, spec))
            yield from (Line(f"  {row.region}: {text}", _RED) for text in _warnings(plan))


def _region_row(row: RegionPlan) -> tuple[object, ...]:
    if row.loses_service:
        return row.region, "dropped", None, "all to stop, once the rollout has succeeded"
    if row.skipped:
        return row.region, "skipped", None, "it would catch up later"
    if row.forecast is None:
        problem = (
            f"{row.problem}; {last_contact(row.last_heard)}" if row.last_heard else row.problem
        )
        return row.region, "unknown", None, problem
    return row.region, row.forecast.outcome, row.forecast.next_version, _counts(row.forecast)


def refusals_of(plan: Plan) -> Iterator[str]:
    label = service_label(plan.namespace, plan.name)
    for row in plan.regions:
        if row.problem and not (row.skipped or row.loses_service):
            yield (
                f"{label}: the apply would be refused because of {row.region}; "
                f"`--skip-region {row.region}` continues without it"
            )


def _headline(plan: Plan) -> str:
    if plan.regions and plan.changes_anything:
        return "would change in these regions" if not plan.changes else f"would be {plan.outcome}"
    if plan.outcome is Outcome.UNCHANGED:
        return "unchanged"
    if plan.kind != "Service":
        return f"would be {plan.outcome}"
    version = f"as version {plan.next_version}" if plan.next_version else "no new version"
    return f"would be {plan.outcome}, {version}"


def _difference(change: Difference, effect: str) -> Line:
    values = map(_without_nulls, (change.old, change.new))
    old, new = (json.dumps(value, ensure_ascii=False) for value in values)
    if change.old is None:
        return Line(f"  + {change.path}: {new}{effect}", _GREEN)
    if change.new is None:
        return Line(f"  - {change.path}: {old}{effect}", _RED)
    return Line(f"  ~ {change.path}: {old} -> {new}{effect}", _YELLOW)


def _without_nulls(value: object) -> object:
    """In a manifest, a null field is one that is left out."""
    if isinstance(value, list | tuple):
        return [_without_nulls(each) for each in cast("Sequence[object]", value)]
    if not isinstance(value, dict):
        return value
    fields = cast("dict[str, object]", value)
    return {name: _without_nulls(each) for name, each in fields.items() if each is not None}


def _counts(plan: Plan) -> str:
    tasks = plan.tasks
    counts = {
        "to start": tasks.start,
        "to stop": tasks.stop,
        "to replace": tasks.replace,
        "to update in place": tasks.in_place,
        "left alone": tasks.leave,
    }
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count) or "none"


def _job_notes(plan: Plan, spec: JobSpec) -> Iterator[str]:
    if plan.starts_run:
        slots = ", for the slots that had not succeeded" if plan.retrying else ""
        yield f"A run of {counted(plan.tasks.start, 'task')} would start{slots}."
        yield from _awaits(plan)
    elif plan.outcome is not Outcome.UNCHANGED:
        yield "No run would start now."
    yield from volume_notes(plan.volumes)
    if spec.schedule and plan.firings:
        yield f"Next firings, in {spec.schedule.time_zone}:"
        yield from (f"  {firing_time(at, spec.schedule)}" for at in plan.firings)
    elif spec.schedule:
        yield "Its schedule is paused."


def _awaits(plan: Plan) -> Iterator[str]:
    if plan.awaits:
        yield f"It would first wait for {', '.join(plan.awaits)}."


def _notes(plan: Plan, spec: ServiceSpec) -> Iterator[str]:
    tasks = plan.tasks
    yield from _awaits(plan)
    if plan.hook:
        yield f"Before any new task, its hook would run: {shlex.join(plan.hook)}"
        if volumes := ", ".join(sorted(spec.task.volume_names)):
            yield f"The hook runs without the slots' volumes ({volumes})."
    if plan.next_version and not plan.changes:
        yield "No field differs, but the last deployment did not succeed, so another would begin."
    yield from volume_notes(plan.volumes)
    if plan.retrying:
        yield "The slots that had given up would be retried."
    if not plan.changes_anything and (tasks.start or tasks.stop or tasks.replace or tasks.in_place):
        yield "These task changes are already under way, with or without an apply."
    if plan.canaries:
        first = "1 canary goes" if plan.canaries == 1 else f"{plan.canaries} canaries go"
        then = (
            "wait for `covey rollout promote`" if plan.needs_promotion else "follow automatically"
        )
        yield f"{first} first, and the rest {then}."
    if plan.deferred:
        tasks = counted(plan.deferred, "task")
        yield f"{tasks} on nodes that are cordoned, down or out of disk space would follow later."
    if plan.hurried:
        yield "The plan simulated the later tasks in large batches, so a tight fit may differ."


def _warnings(plan: Plan) -> Iterator[str]:
    for unfit in plan.unfit:
        yield f"{counted(unfit.tasks, 'task')} would not fit. {unfit.reason}"
    so_far = f"{plan.reached} of {plan.desired}"
    if stall := plan.stall:
        rollback = ", and be rolled back." if stall.rolls_back else "."
        why = "" if any(u.reason in stall.reason for u in plan.unfit) else f" {stall.reason}"
        yield f"The rollout would stall at {so_far}{rollback}{why}"
    if plan.cut_short:
        yield f"The simulation stopped at {so_far}, so it cannot say whether the rest would fit."
