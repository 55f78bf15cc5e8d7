"""Members of a stack that stay deployed though its Compose files do not describe them.

They have left the files and are not pruned, or belong to another profile. `allowFrom` is made from
the files' networks, so without this they would be cut off, or let in where they were not.
"""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress

from covey.cli.config import connect
from covey.client import NotFound
from covey.schemas import Service, Stack


def staying_members(
    stack: str,
    namespace: str,
    region: str | None,
    *,
    applied: Collection[str],
    only: Collection[str] | None,
) -> dict[str, set[str]]:
    """Each that is not `applied`, with those that it may reach. A prune leaves `only` some."""

    async def ask() -> dict[str, set[str]]:
        async with connect(region) as client:
            with suppress(NotFound):
                spec = (await client.get(Stack, stack, namespace=namespace)).spec
                names = {m.name for m in spec.members + spec.left if m.kind in ("Service", "Job")}
                if staying := {n for n in names - set(applied) if only is None or n in only}:
                    allowed = {
                        each.metadata.name: each.spec.task.network.allowed(namespace)
                        for each in await client.list(Service, namespace=namespace)
                        if each.metadata.name in names
                    }
                    return {n: reachable(n, namespace, applied, allowed) for n in staying}
        return {}

    return asyncio.run(ask())


def reachable(
    client: str, namespace: str, targets: Collection[str], allowed: Mapping[str, Collection[str]]
) -> set[str]:
    """Those that admit it now, by `allowed`. A new one does so only if every other does."""
    entries = {f"{namespace}/{client}", f"{namespace}/*"}
    admits = {
        name: not entries.isdisjoint(each) for name, each in allowed.items() if name != client
    }
    return {name for name in targets if admits.get(name, all(admits.values()))}
