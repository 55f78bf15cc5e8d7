"""`covey plan`."""

import asyncio
import json
import os
import shlex
import sys
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple, cast

from cyclopts import Parameter

from covey.cli.config import connect
from covey.cli.exits import Exit
from covey.cli.manifest_files import load_manifests, regions_to_skip
from covey.cli.options import Adopt, Region, SkipRegions
from covey.cli.output.formats import as_json, as_yaml
from covey.cli.output.text import clean, counted, last_contact, service_label, table, warn
from covey.cli.output.volumes import volume_notes
from covey.schemas import Manifest
from covey.schemas.api.core import Outcome
from covey.schemas.api.plan import Difference, Plan, PlanAnswer, RegionPlan
from covey.schemas.base import to_data
from covey.schemas.manifest.diff import Effect

_FILES = Parameter(name=["--file", "-f"], allow_leading_hyphen=True, json_list=False)
_EFFECTS = {Effect.NONE: "", Effect.IN_PLACE: "  (in place)", Effect.REPLACE: "  (replaces tasks)"}
_BOLD, _RED, _GREEN, _YELLOW = 1, 31, 32, 33


class Line(NamedTuple):
    text: str
    style: int | None = None
    """An SGR code."""


def plan(
    *,
    file: Annotated[list[str], _FILES],
    namespace: Annotated[str | None, Parameter(name=["--namespace", "-n"])] = None,
    output: Annotated[Literal["json", "yaml"] | None, Parameter(name=["--output", "-o"])] = None,
    skip_region: SkipRegions = None,
    adopt: Adopt = False,
    region: Region = None,
) -> Exit:
    """Show what an apply would change and whether it would fit. Exits 3 if there are changes.

    Parameters
    ----------
    file
        A YAML or JSON file, a directory of them, or - for standard input. May be repeated.
    namespace
        Where to put the services. A manifest that names another namespace is refused.
    output
        How to print.
    """
    manifests = load_manifests(file, namespace)
    skipped = regions_to_skip(skip_region, manifests)
    plans = asyncio.run(_ask(manifests, skipped, adopt, region))
    refusals = [refusal for plan in plans for refusal in _refusals(plan)]
    changing = any(plan.changes_anything for plan in plans)
    if output:
        data = to_data(PlanAnswer(items=tuple(plans)))
        print(as_json(data) if output == "json" else as_yaml(data))
    else:
        blocks = [list(render(plan)) for plan in plans]
        if changing and not refusals and len(plans) == 1:
            command = _apply_command(plans[0], file, namespace, skipped, region)
            command += " --adopt" if adopt else ""
            blocks.append([Line("To apply it, unless the service changes first:"), Line(command)])
        colour = _wants_colour()
        print("\n\n".join("\n".join(paint(line, colour) for line in block) for block in blocks))
    if refusals:
        sys.stdout.flush()
        warn("\n".join(refusals))
        return Exit.REFUSED
    return Exit.NO if changing else Exit.YES


async def _ask(
    manifests: list[Manifest], skipped: list[str], adopt: bool, region: str | None
) -> list[Plan]:
    async with connect(region) as client:
        return await client.plan(manifests, skip_regions=skipped, adopt=adopt)


def _apply_command(
    plan: Plan,
    files: list[str],
    namespace: str | None,
    skipped: list[str],
    region: str | None,
) -> str:
    words = ["covey", "apply", "--if-generation", str(plan.generation)]
    flags = [*(("-f", file) for file in files), ("-n", namespace), ("--region", region)]
    flags += [("--skip-region", name) for name in skipped]
    return "  " + shlex.join([*words, *(w for flag, v in flags if v for w in (flag, v))])


def _wants_colour() -> bool:
    return sys.stdout.isatty() and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"


def paint(line: Line, colour: bool) -> str:
    text = clean(line.text)
    return f"\x1b[{line.style}m{text}\x1b[0m" if colour and line.style else text


def render(plan: Plan) -> Iterator[Line]:
    """One service. The differences are those of the region that was asked."""
    label = service_label(plan.namespace, plan.name)
    yield Line(f"{label}: {_headline(plan)}", _BOLD)
    yield from map(_difference, plan.changes)
    if plan.regions:
        yield from _regions(plan.regions)
        return
    yield Line(f"  Tasks: {_counts(plan)}.")
    yield from (Line(f"  {note}") for note in _notes(plan))
    yield from (Line(f"  {warning}", _RED) for warning in _warnings(plan))


def _regions(rows: tuple[RegionPlan, ...]) -> Iterator[Line]:
    lines = table(("REGION", "OUTCOME", "VERSION", "TASKS"), map(_region_row, rows))
    yield from (Line(f"  {line}") for line in lines.split("\n"))
    for row in rows:
        if plan := row.forecast:
            yield from (Line(f"  {row.region}: {note}") for note in _notes(plan))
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


def _refusals(plan: Plan) -> Iterator[str]:
    label = service_label(plan.namespace, plan.name)
    for row in plan.regions:
        if row.problem and not (row.skipped or row.loses_service):
            yield (
                f"{label}: the apply would be refused because of {row.region}; "
                f"`--skip-region {row.region}` goes on without it"
            )


def _headline(plan: Plan) -> str:
    if plan.regions and plan.changes_anything:
        return "would change in these regions" if not plan.changes else f"would be {plan.outcome}"
    if plan.outcome is Outcome.UNCHANGED:
        return "unchanged"
    version = f"as version {plan.next_version}" if plan.next_version else "no new version"
    return f"would be {plan.outcome}, {version}"


def _difference(change: Difference) -> Line:
    values = map(_without_nulls, (change.old, change.new))
    old, new = (json.dumps(value, ensure_ascii=False) for value in values)
    effect = _EFFECTS[change.effect]
    if change.old is None:
        return Line(f"  + {change.path}: {new}{effect}", _GREEN)
    if change.new is None:
        return Line(f"  - {change.path}: {old}{effect}", _RED)
    return Line(f"  ~ {change.path}: {old} -> {new}{effect}", _YELLOW)


def _without_nulls(value: object) -> object:
    """In a manifest, a null field is one that is left out."""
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


def _notes(plan: Plan) -> Iterator[str]:
    tasks = plan.tasks
    if plan.next_version and not plan.changes:
        yield "No field differs, but the last deployment did not succeed, so another would begin."
    yield from volume_notes(plan.volumes)
    if plan.retrying:
        yield "The slots that had given up would be retried."
    if not plan.changes_anything and (tasks.start or tasks.stop or tasks.replace or tasks.in_place):
        yield "That is already under way, with or without an apply."
    if plan.canaries:
        first = "1 canary goes" if plan.canaries == 1 else f"{plan.canaries} canaries go"
        then = "wait for `covey rollout promote`" if plan.needs_promotion else "follow unasked"
        yield f"{first} first, and the rest {then}."
    if plan.deferred:
        tasks = counted(plan.deferred, "task")
        yield f"{tasks} on nodes that are cordoned, down or out of disk space would follow later."
    if plan.hurried:
        yield "The dry run moved the later tasks many at a time, so a tight fit may differ."


def _warnings(plan: Plan) -> Iterator[str]:
    for unfit in plan.unfit:
        yield f"{counted(unfit.tasks, 'task')} would not fit. {unfit.reason}"
    so_far = f"{plan.reached} of {plan.desired}"
    if stall := plan.stall:
        ending = ", and be rolled back." if stall.rolls_back else "."
        why = "" if any(u.reason in stall.reason for u in plan.unfit) else f" {stall.reason}"
        yield f"The rollout would stall at {so_far}{ending}{why}"
    if plan.cut_short:
        yield f"The dry run hit its limit at {so_far}, so it cannot say whether the rest would fit."
