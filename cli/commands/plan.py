"""`covey plan`."""

import asyncio
import shlex
import sys

from covey.cli.config import connect
from covey.cli.exits import Exit
from covey.cli.inputs.application import load_application
from covey.cli.inputs.flags import NO_FLAGS, FileFlags, Prune
from covey.cli.options import Adopt, DataOutput, Files, ManifestNamespace, Region, SkipRegions
from covey.cli.output.addresses import network_notes
from covey.cli.output.formats import as_document
from covey.cli.output.plan import print_plans, refusals_of
from covey.cli.output.stacks import warn_of_notices
from covey.cli.output.text import warn
from covey.client import Client
from covey.schemas.api.plan import PlanAnswer
from covey.schemas.base import to_data


def plan(
    *,
    file: Files,
    namespace: ManifestNamespace = None,
    flags: FileFlags = NO_FLAGS,
    prune: Prune = False,
    output: DataOutput = None,
    skip_region: SkipRegions = None,
    adopt: Adopt = False,
    region: Region = None,
) -> Exit:
    """Show what an apply would change and whether it would fit. Exits 3 if there are changes."""
    application = load_application(file, namespace, flags, region, prune=prune, push=False)
    manifests, skipped = application.manifests, application.regions_to_skip(skip_region)
    warn_of_notices(application.notices)

    async def forecast(client: Client) -> PlanAnswer:
        if application.stack:
            return await client.plan_stack(
                application.stack,
                manifests,
                prune=prune,
                keep=application.keep,
                choices=application.choices,
                skip_regions=skipped,
                adopt=adopt,
            )
        plans = await client.plan(manifests, skip_regions=skipped, adopt=adopt)
        return PlanAnswer(items=tuple(plans))

    async def ask() -> tuple[PlanAnswer, list[str]]:
        async with connect(region) as client:
            return await forecast(client), [] if output else await network_notes(client, manifests)

    with application.locating_problems():
        answer, notes = asyncio.run(ask())
    plans, stack = answer.items, answer.stack
    refusals = [refusal for plan in plans for refusal in refusals_of(plan)]
    changing = answer.changes_anything
    if output:
        print(as_document(to_data(answer), output))
    elif changing and not refusals and len(plans) == 1 and not stack and flags == NO_FLAGS:
        given = [*(("-f", each) for each in file), ("-n", namespace), ("--region", region)]
        given += [("--skip-region", name) for name in skipped]
        words = ["covey", "apply", "--if-generation", str(plans[0].generation)]
        words += [word for flag, value in given if value for word in (flag, value)]
        print_plans(plans, manifests, shlex.join([*words, "--adopt"] if adopt else words), notes)
    else:
        print_plans(plans, manifests, None, notes, stack)
    if refusals:
        sys.stdout.flush()
        warn("\n".join(refusals))
        return Exit.REFUSED
    return Exit.NO if changing else Exit.YES
