"""What the dispatcher must not do around a wipe or a restore."""

import asyncio

from covey.bus.cache.cache import Cache
from covey.bus.store.lease import Lease
from covey.common.background import cancel
from covey.controllers.runtime.store_loop import StoreLoop
from covey.controllers.scheduler.controller import Scheduler
from tests.support.dispatcher.fencing import add_fenced_task, fenced_rig, run
from tests.support.dispatcher.rig import Agent
from tests.support.waiting import until


async def test_a_leader_is_silent_once_its_view_is_of_a_wiped_store(store, raw):
    """Its lease still looks good, and a dispatcher would tell its nodes that they have no tasks."""
    cache, lease = Cache(store, Scheduler.watches), Lease(store, Scheduler.name, 3600)
    assert await lease.acquire()
    term = StoreLoop(Scheduler(), store, cache, lease)
    leading = asyncio.create_task(term.run())
    try:
        await until(lambda: cache.listeners and term.valid)
        raw.flushall()
        await cache.catch_up()
        assert lease.valid
        assert not term.valid
    finally:
        await cancel(leading)


def test_after_a_restore_a_fenced_task_waits_out_nodes_that_the_backup_does_not_know():
    rig = fenced_rig()
    rig.sessions.fencing.unknown_nodes_end = 0
    agent = Agent(rig)
    run(rig, 2)
    uid = add_fenced_task(rig)
    run(rig, 28)
    assert rig.sessions.fencing.all_accounted_for
    assert not agent.tasks
    run(rig, 3)
    assert uid in agent.tasks
