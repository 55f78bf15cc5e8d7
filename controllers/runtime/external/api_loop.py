"""One term of a user's controller: take keys, and act on a few at a time through the API."""

import asyncio
from datetime import UTC, datetime

import structlog

from covey.bus.cache.view import K, View
from covey.bus.errors import NotLeader
from covey.bus.store.lease import Lease
from covey.client import Client, Conflict
from covey.common.background import cancel
from covey.controllers.runtime.controller import Context, Controller
from covey.controllers.runtime.decision import Moment
from covey.controllers.runtime.external.informer import Informer
from covey.controllers.runtime.external.writes import calls_for
from covey.controllers.runtime.loop import QUIET_CONFLICTS, RECONCILE_SECONDS, ReconcileLoop
from covey.schemas import CoveyError

log = structlog.get_logger()

_KEYS_AT_ONCE = 8
_ACT_SECONDS = 60


def acts(controller: Controller[K]) -> bool:
    return type(controller).act is not Controller[K].act


class ApiLoop(ReconcileLoop[K]):
    def __init__(
        self, controller: Controller[K], name: str, informer: Informer, client: Client, lease: Lease
    ) -> None:
        super().__init__(controller, name, self.now())
        self._informer = informer
        self._client = client
        self._lease = lease
        self._workers = asyncio.Semaphore(_KEYS_AT_ONCE)
        self._active: dict[K, asyncio.Task[None]] = {}
        self._dirty: set[K] = set()
        """The active keys that were queued again meanwhile."""

    @property
    def view(self) -> View:
        return self._informer.view

    @property
    def valid(self) -> bool:
        return self._lease.valid

    @property
    def era_began(self) -> datetime:
        return datetime.fromtimestamp(self._informer.era / 1000, UTC)

    def now(self) -> datetime:
        return datetime.now(UTC)

    async def run(self) -> None:
        """Work until cancelled. The view first takes in all that earlier terms wrote."""
        await self._informer.catch_up()
        try:
            await self._follow(self._informer.listeners)
        finally:
            try:
                await cancel(*self._active.values())
            finally:
                self._queue.close()

    async def _take_keys(self) -> None:
        while True:
            await self._queue.wait()
            for key in self._queue.drain():
                if key in self._active:
                    self._dirty.add(key)
                    continue
                await self._workers.acquire()
                if not self.valid:  # After a freeze, this can run before the lease notices.
                    raise NotLeader(f"{self._name} no longer holds its lease")
                self._active[key] = asyncio.create_task(self._attempt(key))

    async def _attempt(self, key: K) -> None:
        limit = asyncio.timeout(_ACT_SECONDS)
        try:
            with RECONCILE_SECONDS.labels(self._name).time():
                async with limit:
                    self._queue.schedule(key, await self._act(key))
        except Conflict as error:
            self._count("conflict")
            if self._queue.failed(key) > QUIET_CONFLICTS:
                log.warning("the API refused a write", key=key, problem=str(error))
        except Exception as error:
            self._count("error")
            self._queue.failed(key)
            problem = f"it took more than {_ACT_SECONDS}s" if limit.expired() else str(error)
            unexpected = not isinstance(error, CoveyError)
            log.error("a key failed; retrying", key=key, problem=problem, exc_info=unexpected)
        else:
            self._count("ok")
            self._queue.succeeded(key)
        finally:
            del self._active[key]
            self._workers.release()
            if key in self._dirty:
                self._dirty.remove(key)
                self._queue.add(key)

    async def _act(self, key: K) -> float | None:
        if acts(self._controller):
            return await self._controller.act(key, Context(self.view, self._client))
        moment = Moment(self.now(), self._random, self._began)
        decision = self._controller.reconcile(self.view, key, moment)
        for call in calls_for(decision, self._client):
            await call()
        return decision.wake_at and (decision.wake_at - self.now()).total_seconds()
