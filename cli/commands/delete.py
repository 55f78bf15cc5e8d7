"""`covey delete`."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from covey.cli import options
from covey.cli.config import connect
from covey.cli.deletion import delete_object
from covey.cli.exits import Exit, UsageError
from covey.cli.inputs.flags import NO_NAMING, NamingFlags
from covey.cli.inputs.named import named_in
from covey.cli.kinds import naming_kinds, parse_kind
from covey.cli.multiregion.lookup import api_of_region
from covey.cli.options import Detach, OnlyRegion, Timeout
from covey.cli.output.dependents import warn_of_dependents
from covey.cli.output.text import warn
from covey.cli.stack_lookup import namespace_of_stack
from covey.cli.wait.loop import Deadline, Wait, run_waits
from covey.client import NotFound
from covey.schemas import Job, Run, Service, Stack
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.objects.kinds import KINDS, RESOURCES, Kind
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.region import Region

_DELETABLE = {kind: each for kind, each in RESOURCES.items() if each.write and kind is not Region}
_INSTEAD: dict[Kind, str] = {
    Region: "; use `covey region remove`",
    Run: "; `covey cancel RUN` stops a run, and old ones are removed by themselves",
}


@naming_kinds(each.singular for each in _DELETABLE.values())
async def delete(
    kind: str | None = None,
    name: str | None = None,
    /,
    *,
    file: Annotated[
        list[str] | None,
        Parameter(name=["--file", "-f"], allow_leading_hyphen=True, json_list=False),
    ] = None,
    namespace: options.AnyNamespace = None,
    flags: NamingFlags = NO_NAMING,
    only_region: OnlyRegion = None,
    detach: Detach = False,
    timeout: Timeout = None,
    region: options.Region = None,
) -> Exit:
    """Delete an object, or what the files of -f describe.

    A stack takes its members with it. A service's tasks are stopped, in all of its regions, and
    its volumes are kept. A job's runs are stopped and deleted. A node's tasks are marked orphaned
    and replaced, so drain a node that still works first. The command waits for all of these. A
    secret, config or volume cannot be deleted while it is in use.

    Args:
        kind: One of {kinds}.
        name: Its name.
        file: A manifest or Compose file, a directory, or - for standard input. May be repeated.
    """
    deadline = Deadline.from_flag(timeout)
    if file:
        if kind or only_region:
            raise UsageError("-f names the objects; leave out the kind, the name and --only-region")
        stack, within, manifests = named_in(file, namespace, flags)
        if stack:
            return await _delete_stack(stack, within, region, deadline, detach=detach)
        return await _delete_manifests(manifests, region, deadline, detach=detach)
    if flags != NO_NAMING:
        raise UsageError("--stack and variables go with -f; or write `covey delete stack NAME`")
    if kind is None or name is None:
        raise UsageError("give a kind and a name, as in `covey delete service web`, or -f FILE")
    anywhere, namespace = namespace is None, DEFAULT_NAMESPACE if namespace is None else namespace
    if (wanted := parse_kind(kind)) not in _DELETABLE:
        *others, last = (each.plural for each in _DELETABLE.values())
        hint = _INSTEAD.get(wanted, "")
        raise UsageError(
            f"{RESOURCES[wanted].plural} cannot be deleted; only {', '.join(others)} and {last} "
            f"can{hint}"
        )
    if only_region is not None:
        if wanted is not Service:
            noun = RESOURCES[wanted].singular
            raise UsageError(f"--only-region applies only to services; --region picks a {noun}'s")
        region = await api_of_region(only_region, region, namespace, name)
    async with connect(region) as client:
        if wanted is Stack and anywhere:
            namespace = await namespace_of_stack(client, name)
        waits = await delete_object(client, wanted, namespace, name, deadline, only_region)
        if wanted in (Service, Job):
            await warn_of_dependents(client, namespace, {name})
        return Exit.YES if detach else await run_waits(waits)


async def _delete_manifests(
    manifests: Sequence[AnyManifest], region: str | None, deadline: Deadline, *, detach: bool
) -> Exit:
    """An object that is missing does not keep the others from being deleted."""
    waits: list[Wait] = []
    gone: dict[str, set[str]] = {}
    missing = False
    # Secrets and configs go last, when nothing uses them any more.
    values_first = sorted(manifests, key=lambda each: each.kind not in ("Secret", "Config"))
    async with connect(region) as client:
        for manifest in reversed(values_first):
            kind, metadata = KINDS[manifest.kind], manifest.metadata
            try:
                waits += await delete_object(
                    client, kind, metadata.namespace, metadata.name, deadline
                )
                if kind in (Service, Job):
                    gone.setdefault(metadata.namespace, set()).add(metadata.name)
            except NotFound as error:
                warn(str(error))
                missing = True
        for within, names in gone.items():
            await warn_of_dependents(client, within, names)
        outcome = Exit.YES if detach else await run_waits(waits)
    return outcome or (Exit.REFUSED if missing else Exit.YES)


async def _delete_stack(
    name: str, namespace: str, region: str | None, deadline: Deadline, *, detach: bool
) -> Exit:
    async with connect(region) as client:
        waits = await delete_object(client, Stack, namespace, name, deadline)
        return Exit.YES if detach else await run_waits(waits)
