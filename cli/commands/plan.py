"""`covey plan`."""

import asyncio
import shlex
import sys

from covey.cli.config import connect
from covey.cli.exits import Exit
from covey.cli.manifest_files import load_manifests, locating_problems, regions_to_skip
from covey.cli.options import Adopt, DataOutput, Files, ManifestNamespace, Region, SkipRegions
from covey.cli.output.addresses import network_notes
from covey.cli.output.formats import as_document
from covey.cli.output.plan import print_plans, refusals_of
from covey.cli.output.text import warn
from covey.schemas.api.plan import Plan, PlanAnswer
from covey.schemas.base import to_data


def plan(
    *,
    file: Files,
    namespace: ManifestNamespace = None,
    output: DataOutput = None,
    skip_region: SkipRegions = None,
    adopt: Adopt = False,
    region: Region = None,
) -> Exit:
    """Show what an apply would change and whether it would fit. Exits 3 if there are changes."""
    manifests = load_manifests(file, namespace)
    skipped = regions_to_skip(skip_region, manifests)

    async def ask() -> tuple[list[Plan], list[str]]:
        async with connect(region) as client:
            plans = await client.plan(manifests, skip_regions=skipped, adopt=adopt)
            return plans, [] if output else await network_notes(client, manifests)

    with locating_problems(manifests):
        plans, notes = asyncio.run(ask())
    refusals = [refusal for plan in plans for refusal in refusals_of(plan)]
    changing = any(plan.changes_anything for plan in plans)
    if output:
        print(as_document(to_data(PlanAnswer(items=tuple(plans))), output))
    elif changing and not refusals and len(plans) == 1:
        flags = [*(("-f", each) for each in file), ("-n", namespace), ("--region", region)]
        flags += [("--skip-region", name) for name in skipped]
        words = ["covey", "apply", "--if-generation", str(plans[0].generation)]
        words += [word for flag, value in flags if value for word in (flag, value)]
        print_plans(plans, manifests, shlex.join([*words, "--adopt"] if adopt else words), notes)
    else:
        print_plans(plans, manifests, None, notes)
    if refusals:
        sys.stdout.flush()
        warn("\n".join(refusals))
        return Exit.REFUSED
    return Exit.NO if changing else Exit.YES
