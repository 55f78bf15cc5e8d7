"""What the dispatcher must not do after the store is wiped."""

import asyncio

from covey.bus.cache.cache import Cache
from covey.bus.store.lease import Lease
from covey.common.background import cancel
from covey.controllers.runtime.store_loop import StoreLoop
from covey.controllers.scheduler.controller import Scheduler
from tests.support.waiting import until


async def test_a_leader_is_silent_once_its_view_is_of_a_wiped_store(store, redis_client):
    """Its lease still looks good, and a dispatcher would tell its nodes that they have no tasks."""
    cache, lease = Cache(store, Scheduler.watches), Lease(store, Scheduler.name, 3600)
    assert await lease.acquire()
    term = StoreLoop(Scheduler(), store, cache, lease)
    leading = asyncio.create_task(term.run())
    try:
        await until(lambda: cache.listeners and term.valid)
        redis_client.flushall()
        await cache.catch_up()
        assert lease.valid
        assert not term.valid
    finally:
        await cancel(leading)
