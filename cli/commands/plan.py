"""`covey plan`."""

import shlex
import sys

from covey.cli.exits import Exit
from covey.cli.inputs.flags import NO_FLAGS, FileFlags, Prune
from covey.cli.inputs.loading import load_application
from covey.cli.options import Adopt, DataOutput, Files, ManifestNamespace, Region, SkipRegions
from covey.cli.output.addresses import network_notes
from covey.cli.output.formats import as_document
from covey.cli.output.plan import print_plans, refusals_of
from covey.cli.output.text import warn
from covey.cli.session import Session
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
    with Session(region) as session:
        application = load_application(file, namespace, flags, session, prune=prune, push=False)
        manifests, skipped = application.manifests, application.regions_to_skip(skip_region)
        answer = session.run(lambda client: application.plan(client, skipped, adopt=adopt))
        notes = [] if output else session.run(lambda client: network_notes(client, manifests))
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
