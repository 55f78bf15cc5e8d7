"""A stack in detail."""

from covey.cli.output.sections import fact_list, listing
from covey.cli.output.tables import TableContext
from covey.cli.output.text import pairs
from covey.client import Client
from covey.schemas import Config, Job, Secret, Service, Stack


async def describe_stack(client: Client, stack: Stack) -> list[str]:
    spec = stack.spec
    left = ", ".join(each.spoken for each in spec.left)
    sections = [fact_list(stack, {"To prune": left, "Choices": pairs(spec.choices)})]
    own = {(each.kind, each.name) for each in (*spec.members, *spec.left)}
    for kind in (Service, Job, Secret, Config):
        found = await client.list(kind, namespace=stack.metadata.namespace)
        members = [each for each in found if (kind.__name__, each.metadata.name) in own]
        sections.append(listing(f"{kind.__name__}s", members, TableContext()))
    return sections
