"""The shell around a controller: follow the store, stand by, and lead when the lease is free."""

import asyncio
from typing import Any

import structlog

from ...bus.backend import Backend
from ...bus.background import first_to_end
from ...bus.cache import Cache
from ...bus.errors import NotLeader, Unavailable
from ...bus.lease import Lease
from . import metrics
from .controller import Controller
from .term import Leadership

log = structlog.get_logger()

_STANDBY_SECONDS = 0.4


async def run_controller(
    controller: Controller[Any], backend: Backend, cache: Cache, lease_seconds: float
) -> None:
    """Run until cancelled, then give up the lease. The caller keeps the cache running."""
    structlog.contextvars.bind_contextvars(controller=controller.name)
    metrics.WATCH_LAG.labels(controller.name).set_function(lambda: cache.lag)
    leader = metrics.LEADER.labels(controller.name)
    await cache.warm.wait()
    while True:
        await controller.prepare()
        lease = Lease(backend, controller.name, lease_seconds)
        led = False
        try:
            while not await lease.acquire():
                await asyncio.sleep(_STANDBY_SECONDS)
                await controller.prepare()
            led = True
            leader.set(1)
            log.info("leading")
            await first_to_end(lease.keep(), Leadership(controller, backend, cache, lease).run())
        except (NotLeader, Unavailable) as error:
            # A commit may be in doubt. Under a new token it has either landed or never will.
            if led:
                log.warning("no longer leading", problem=str(error))
        finally:
            leader.set(0)
            await lease.release()
        await asyncio.sleep(_STANDBY_SECONDS / 2)
