"""The scripts that only backup and restore run, on a store's own connection."""

# pyright: reportPrivateUsage=false

from typing import Any, Literal

from covey.bus.store.client import LOG_CAP, Store, _script
from covey.bus.store.pool import RedisLink
from covey.bus.store.requirements import RESTORING


def link_of(store: Store) -> RedisLink:
    return store._link


async def run_script(
    store: Store, name: Literal["backup", "restore"], *args: str | int
) -> list[Any]:
    if name not in store._scripts:
        if name == "restore":
            await link_of(store).check(RESTORING)
        store._scripts[name] = link_of(store).redis.register_script(_script(name, LOG_CAP))
    return await store._run(name, *args)
