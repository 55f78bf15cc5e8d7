"""`covey describe`."""

from covey.cli.config import connect
from covey.cli.kinds import naming_kinds, parse_kind
from covey.cli.options import AnyNamespace, Region
from covey.cli.output.describe import description
from covey.cli.stack_lookup import namespace_of_stack
from covey.schemas import Stack
from covey.schemas.objects.kinds import RESOURCES
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE


@naming_kinds(each.singular for each in RESOURCES.values())
async def describe(
    kind: str,
    name: str,
    /,
    *,
    namespace: AnyNamespace = None,
    region: Region = None,
) -> None:
    """Show one object in detail, with its related tasks and deployments.

    Args:
        kind: One of {kinds}.
        name: The object's name.
    """
    wanted = parse_kind(kind)
    async with connect(region) as client:
        if namespace is None:
            namespace = (
                await namespace_of_stack(client, name) if wanted is Stack else DEFAULT_NAMESPACE
            )
        print(await description(client, await client.get(wanted, name, namespace=namespace)))
