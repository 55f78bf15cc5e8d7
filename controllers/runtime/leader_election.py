"""Leader election: a controller stands by with a warm cache, and leads when its lease is free."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import structlog
from prometheus_client import Gauge

from covey.bus.backend import Backend, Leases
from covey.bus.cache.cache import Cache
from covey.bus.errors import NotLeader, Unavailable
from covey.bus.store.lease import Lease
from covey.common.background import first_to_end
from covey.controllers.runtime.controller import Controller
from covey.controllers.runtime.store_loop import StoreLoop

log = structlog.get_logger()

_STANDBY_SECONDS = 0.4

_WATCH_LAG = Gauge("covey_watch_lag_commits", "Known commits not yet in the cache", ["controller"])
_LEADER = Gauge("covey_leader", "1 while this process leads the controller", ["controller"])


async def run_controller(
    controller: Controller[Any], backend: Backend, cache: Cache, lease_seconds: float
) -> None:
    """Run until cancelled, then give up the lease. The caller keeps the cache running."""
    _WATCH_LAG.labels(controller.name).set_function(lambda: cache.lag)

    async def lead(lease: Lease) -> None:
        await StoreLoop(controller, backend, cache, lease).run()

    await campaign(controller, controller.name, backend, lease_seconds, cache.warm, lead)


async def campaign(
    controller: Controller[Any],
    name: str,
    backend: Leases,
    lease_seconds: float,
    warm: asyncio.Event,
    lead: Callable[[Lease], Coroutine[Any, Any, None]],
) -> None:
    """Once the cache is `warm`, stand by for the lease, and `lead` for as long as it holds."""
    structlog.contextvars.bind_contextvars(controller=name)
    leader = _LEADER.labels(name)
    await warm.wait()
    while True:
        await controller.prepare()
        lease = Lease(backend, name, lease_seconds)
        led = False
        try:
            while not await lease.acquire():
                await asyncio.sleep(_STANDBY_SECONDS)
                await controller.prepare()
            led = True
            leader.set(1)
            log.info("leading")
            await first_to_end(lease.keep(), lead(lease))
        except (NotLeader, Unavailable) as error:
            # A commit may be in doubt. Under a new token it has either landed or never will.
            if led:
                log.warning("no longer leading", problem=str(error))
        finally:
            leader.set(0)
            await lease.release()
        await asyncio.sleep(_STANDBY_SECONDS / 2)
