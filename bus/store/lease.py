"""A leader's lease. The store checks its token on every commit, so holding it late is harmless."""

import asyncio
import time
import uuid
from contextlib import suppress
from contextvars import ContextVar

from covey.bus.backend import LeaseAction, Leases
from covey.bus.errors import NotLeader, Unavailable
from covey.common.background import wait_for_event

ON_BEHALF = ContextVar("on_behalf", default="")
"""`NAMESPACE/NAME TOKEN`, while the API serves the holder of a user's lease. Commits carry it."""


class Lease:
    """One term's lease. A later term takes a new one, so that nothing from this one can land."""

    def __init__(self, backend: Leases, name: str, seconds: float) -> None:
        self._backend = backend
        self._name = name
        self._seconds = seconds
        self._expires = float("-inf")
        self._settled = False
        self._renew_now = asyncio.Event()
        self.token = uuid.uuid4().hex

    @property
    def valid(self) -> bool:
        """Timed from the request, so it turns false before the store could let another lead."""
        return time.monotonic() < self._expires

    async def acquire(self) -> bool:
        return await self._ask("acquire")

    def settle(self) -> None:
        """Say that the holder has caught up on its work, so what it has written is current."""
        if not self._settled:
            self._settled = True
            self._renew_now.set()

    async def keep(self) -> None:
        """Renew until that fails, and then raise `NotLeader`."""
        while self.valid:
            await wait_for_event(self._renew_now, self._seconds / 4)
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(self._expires - time.monotonic()):
                    if not await self._ask("renew"):
                        break
        self._expires = float("-inf")
        raise NotLeader(f"{self._name} no longer holds its lease")

    async def release(self) -> None:
        self._expires = float("-inf")
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(0.5):
                await self._backend.lease("release", self._name, self.token, 0, False)

    async def _ask(self, action: LeaseAction) -> bool:
        asked = time.monotonic()
        held = await self._backend.lease(
            action, self._name, self.token, self._seconds, self._settled
        )
        if held:
            self._expires = asked + self._seconds
        return held
