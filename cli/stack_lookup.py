"""Finding a stack by its name alone, since it is seldom in the default namespace."""

from covey.client import Client, NotFound
from covey.schemas import CoveyError, Stack
from covey.schemas.errors import closest, quoted, some_of


async def namespace_of_stack(client: Client, name: str) -> str:
    stacks = [each.metadata for each in await client.list(Stack)]
    match [each.namespace or "" for each in stacks if each.name == name]:
        case [namespace]:
            return namespace
        case []:
            meant = closest(name, (each.name for each in stacks))
            advice = f"did you mean {quoted(meant)}?" if meant else "see `covey get stacks`"
            raise NotFound(f"there is no stack {quoted(name)}; {advice}", 404)
        case several:
            raise CoveyError(
                f"there is a stack {name} in each of {some_of(several)}; choose with -n"
            )
