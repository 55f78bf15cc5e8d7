"""A controller process: one or more controllers over one connection and one cache."""

import asyncio
from collections.abc import Iterable

from covey.bus.cache.cache import Cache
from covey.bus.connection import Bus
from covey.common.background import first_to_end
from covey.common.telemetry import serve_telemetry
from covey.controllers.registry import CONTROLLERS
from covey.controllers.runtime.leader_election import run_controller
from covey.controllers.settings import ControllerSettings


async def run_controllers(settings: ControllerSettings, names: Iterable[str]) -> None:
    """Run until cancelled."""
    names = list(dict.fromkeys(names))
    bus = Bus(settings, ",".join(names))
    controllers = [CONTROLLERS[name].build(settings, bus) for name in names]
    kinds = {kind for controller in controllers for kind in controller.watches}
    cache = Cache(bus, kinds, interest=controllers[0].interest if len(names) == 1 else None)
    lease = settings.lease.total_seconds()

    def unready() -> str | None:
        if cache.age > lease:
            return "cannot read the store"
        return None if bus.messenger.connected.is_set() else "cannot reach NATS"

    try:
        await first_to_end(
            bus.run(),
            cache.run(),
            serve_telemetry(settings.metrics_listen, unready),
            *(controller.attend() for controller in controllers),
            *(run_controller(controller, bus, cache, lease) for controller in controllers),
        )
    finally:
        # Releasing the leases opened connections again.
        await asyncio.shield(bus.close())
