"""`covey plan`."""

import asyncio
import json
import os
import shlex
import sys
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple, cast

from cyclopts import Parameter

from covey.cli.connection import connect
from covey.cli.exits import Exit
from covey.cli.manifest_files import load_manifests, regions_to_skip
from covey.cli.options import Adopt, Region, SkipRegions
from covey.cli.output.formats import as_json, as_yaml
from covey.cli.output.text import clean, counted, service_label, table, unheard, warn
from covey.cli.output.volume_notes import volume_notes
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
    forecasts = asyncio.run(_ask(manifests, skipped, adopt, region))
    refusals = [refusal for forecast in forecasts for refusal in _refusals(forecast)]
    changing = any(forecast.changes_anything for forecast in forecasts)
    if output:
        data = to_data(PlanAnswer(items=tuple(forecasts)))
        print(as_json(data) if output == "json" else as_yaml(data))
    else:
        blocks = [list(render(forecast)) for forecast in forecasts]
        if changing and not refusals and len(forecasts) == 1:
            command = _apply_command(forecasts[0], file, namespace, skipped, region)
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
    forecast: Plan,
    files: list[str],
    namespace: str | None,
    skipped: list[str],
    region: str | None,
) -> str:
    words = ["covey", "apply", "--if-generation", str(forecast.generation)]
    flags = [*(("-f", file) for file in files), ("-n", namespace), ("--region", region)]
    flags += [("--skip-region", name) for name in skipped]
    return "  " + shlex.join([*words, *(w for flag, v in flags if v for w in (flag, v))])


def _wants_colour() -> bool:
    return sys.stdout.isatty() and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"


def paint(line: Line, colour: bool) -> str:
    text = clean(line.text)
    return f"\x1b[{line.style}m{text}\x1b[0m" if colour and line.style else text


def render(forecast: Plan) -> Iterator[Line]:
    """One service. The differences are those of the region that was asked."""
    label = service_label(forecast.namespace, forecast.name)
    yield Line(f"{label}: {_headline(forecast)}", _BOLD)
    yield from map(_difference, forecast.changes)
    if forecast.regions:
        yield from _regions(forecast.regions)
        return
    yield Line(f"  Tasks: {_counts(forecast)}.")
    yield from (Line(f"  {note}") for note in _notes(forecast))
    yield from (Line(f"  {warning}", _RED) for warning in _warnings(forecast))


def _regions(rows: tuple[RegionPlan, ...]) -> Iterator[Line]:
    lines = table(("REGION", "OUTCOME", "VERSION", "TASKS"), map(_region_row, rows))
    yield from (Line(f"  {line}") for line in lines.split("\n"))
    for row in rows:
        if forecast := row.forecast:
            yield from (Line(f"  {row.region}: {note}") for note in _notes(forecast))
            yield from (Line(f"  {row.region}: {text}", _RED) for text in _warnings(forecast))


def _region_row(row: RegionPlan) -> tuple[object, ...]:
    if row.loses_service:
        return row.region, "dropped", None, "all to stop, once the rollout has succeeded"
    if row.skipped:
        return row.region, "skipped", None, "it would catch up later"
    if row.forecast is None:
        problem = f"{row.problem}; {unheard(row.last_heard)}" if row.last_heard else row.problem
        return row.region, "unknown", None, problem
    return row.region, row.forecast.outcome, row.forecast.next_version, _counts(row.forecast)


def _refusals(forecast: Plan) -> Iterator[str]:
    label = service_label(forecast.namespace, forecast.name)
    for row in forecast.regions:
        if row.problem and not (row.skipped or row.loses_service):
            yield (
                f"{label}: the apply would be refused because of {row.region}; "
                f"`--skip-region {row.region}` goes on without it"
            )


def _headline(forecast: Plan) -> str:
    if forecast.regions and forecast.changes_anything:
        return (
            "would change in these regions"
            if not forecast.changes
            else f"would be {forecast.outcome}"
        )
    if forecast.outcome is Outcome.UNCHANGED:
        return "unchanged"
    version = f"as version {forecast.next_version}" if forecast.next_version else "no new version"
    return f"would be {forecast.outcome}, {version}"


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


def _counts(forecast: Plan) -> str:
    tasks = forecast.tasks
    counts = {
        "to start": tasks.start,
        "to stop": tasks.stop,
        "to replace": tasks.replace,
        "to update in place": tasks.in_place,
        "left alone": tasks.leave,
    }
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count) or "none"


def _notes(forecast: Plan) -> Iterator[str]:
    tasks = forecast.tasks
    if forecast.next_version and not forecast.changes:
        yield "No field differs, but the last deployment did not succeed, so another would begin."
    yield from volume_notes(forecast.volumes)
    if forecast.retrying:
        yield "The slots that had given up would be retried."
    if not forecast.changes_anything and (
        tasks.start or tasks.stop or tasks.replace or tasks.in_place
    ):
        yield "That is already under way, with or without an apply."
    if forecast.canaries:
        first = "1 canary goes" if forecast.canaries == 1 else f"{forecast.canaries} canaries go"
        then = "wait for `covey rollout promote`" if forecast.needs_promotion else "follow unasked"
        yield f"{first} first, and the rest {then}."
    if forecast.deferred:
        tasks = counted(forecast.deferred, "task")
        yield f"{tasks} on nodes that are cordoned, down or out of disk space would follow later."
    if forecast.hurried:
        yield "The dry run moved the later tasks many at a time, so a tight fit may differ."


def _warnings(forecast: Plan) -> Iterator[str]:
    for unfit in forecast.unfit:
        yield f"{counted(unfit.tasks, 'task')} would not fit. {unfit.reason}"
    so_far = f"{forecast.reached} of {forecast.desired}"
    if stall := forecast.stall:
        ending = ", and be rolled back." if stall.rolls_back else "."
        why = "" if any(u.reason in stall.reason for u in forecast.unfit) else f" {stall.reason}"
        yield f"The rollout would stall at {so_far}{ending}{why}"
    if forecast.cut_short:
        yield f"The dry run hit its limit at {so_far}, so it cannot say whether the rest would fit."
