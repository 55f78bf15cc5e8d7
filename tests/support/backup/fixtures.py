from contextlib import aclosing

import pytest
import redis

from covey.bus.backup.file import unpack
from covey.bus.backup.take import take_backup
from covey.bus.cache.cache import Cache
from covey.bus.store.client import Store
from covey.schemas.objects.kinds import KINDS
from tests.support.agent.fixtures import idle_node, node

__all__ = ["idle_node", "node"]


class Unannounced(Store):
    """A store without NATS, which its caches follow through the log."""

    def watch(self, receive):
        pass

    async def aclose(self):
        await self.close()


async def everything(store):
    """All of a store's objects, by kind and key."""
    cache = Cache(store, KINDS.values())
    await cache.catch_up()
    return objects_in(cache.view)


def objects_in(view):
    return {(kind, key): obj for kind in KINDS.values() for key, obj in view.all(kind).items()}


async def saved_from(store):
    return unpack(await take_backup(store, "local"))


@pytest.fixture
async def store(redis_server):
    async with aclosing(Unannounced(redis_server.url, timeout=60)) as opened:
        yield opened


@pytest.fixture
def raw(redis_server):
    """A plain client of the Redis behind `store`."""
    with redis.Redis.from_url(redis_server.url) as client:
        yield client
