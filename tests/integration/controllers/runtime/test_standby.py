"""How a standby takes over. How soon is measured by `python -m bench takeover`."""

import asyncio

from covey.bus.store.client import Store
from covey.common.background import cancel
from covey.controllers import Controller
from covey.controllers.runtime.leader_election import campaign
from tests.support.waiting import until


class Copy:
    """Campaigns for one lease. Once `dead`, it reaches the store no more, as after a kill -9."""

    def __init__(self, store, lease_seconds):
        self._store = store
        self.dead, self.refusals, self.leading = False, 0, False
        warm = asyncio.Event()
        warm.set()
        self.job = asyncio.create_task(
            campaign(Controller(), "scheduler", self, lease_seconds, warm, self._lead)
        )

    async def lease(self, *request):
        held = not self.dead and await self._store.lease(*request)
        self.refusals += not held
        return held

    async def _lead(self, lease):
        self.leading = True
        await asyncio.Event().wait()


async def test_a_killed_leader_is_followed_once_its_lease_is_over(redis_server):
    store = Store(redis_server.url)
    leader = Copy(store, 2)
    await until(lambda: leader.leading)
    leader.dead = True
    await cancel(leader.job)
    standby = Copy(store, 3600)
    try:
        await until(lambda: standby.leading)
    finally:
        await cancel(standby.job)
        await store.close()


async def test_a_leader_that_stops_hands_over_without_waiting_for_its_lease(redis_server):
    store = Store(redis_server.url)
    leader = Copy(store, 3600)
    await until(lambda: leader.leading)
    standby = Copy(store, 3600)
    try:
        await until(lambda: standby.refusals)
        assert not standby.leading
        await cancel(leader.job)
        await until(lambda: standby.leading)
    finally:
        await cancel(leader.job, standby.job)
        await store.close()
