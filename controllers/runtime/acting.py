"""One term of a user's controller: take keys, and act on a few at a time through the API."""

import asyncio
from collections.abc import Hashable
from datetime import UTC, datetime
from random import Random
from typing import Generic, TypeVar

import structlog

from ...bus.background import cancel, first_to_end
from ...bus.errors import NotLeader
from ...bus.lease import Lease
from ...bus.view import Change, Listener, View
from ...client import Client, Conflict
from ...schemas import CoveyError
from . import metrics
from .controller import Context, Controller
from .decision import Moment
from .mirror import Mirror
from .queue import WorkQueue
from .writes import calls_for

K = TypeVar("K", bound=Hashable)

log = structlog.get_logger()

_SWEEP_SECONDS = 300
_KEYS_AT_ONCE = 8
_ACT_SECONDS = 60
_QUIET_CONFLICTS = 8


def acts(controller: Controller[K]) -> bool:
    return type(controller).act is not Controller[K].act


class Acting(Generic[K]):
    def __init__(
        self, controller: Controller[K], name: str, mirror: Mirror, client: Client, lease: Lease
    ) -> None:
        self._controller = controller
        self._name = name
        self._mirror = mirror
        self._client = client
        self._lease = lease
        self._queue = WorkQueue[K]()
        self._began = self.now()
        self._random = Random()
        self._started = asyncio.Event()
        self._listeners: list[Listener] = [self._queue_affected]
        self._places = asyncio.Semaphore(_KEYS_AT_ONCE)
        self._active: dict[K, asyncio.Task[None]] = {}
        self._again: set[K] = set()

    @property
    def view(self) -> View:
        return self._mirror.view

    @property
    def valid(self) -> bool:
        return self._lease.valid

    @property
    def era_began(self) -> datetime:
        return datetime.fromtimestamp(self._mirror.era / 1000, UTC)

    def now(self) -> datetime:
        return datetime.now(UTC)

    def wake(self, key: K) -> None:
        self._queue.add(key)

    def listen(self, listener: Listener) -> None:
        self._listeners.append(listener)

    async def run(self) -> None:
        """Work until cancelled. The view first takes in all that earlier terms wrote."""
        await self._mirror.catch_up()
        for result in ("ok", "conflict", "error"):
            metrics.RECONCILES.labels(self._name, result)  # `rate` misses a series' first step.
        depth = metrics.QUEUE_DEPTH.labels(self._name)
        depth.set_function(self._queue.__len__)
        self._mirror.listeners.append(self._notify)
        try:
            await first_to_end(self._work(), self._lead())
        finally:
            self._mirror.listeners.remove(self._notify)
            try:
                await cancel(*self._active.values())
            finally:
                self._queue.close()
                depth.set_function(lambda: 0)

    def _notify(self, changes: list[Change] | None) -> None:
        for listener in self._listeners:
            listener(changes)

    def _queue_affected(self, changes: list[Change] | None) -> None:
        if changes is None:
            self._queue.sweep(self._controller.keys(self.view))
        for change in changes or ():
            for key in self._controller.affected(self.view, change):
                self._queue.add(key)

    async def _lead(self) -> None:
        await self._controller.lead(self, self._started.set)
        await asyncio.Event().wait()

    async def _work(self) -> None:
        await self._started.wait()
        await first_to_end(self._sweep_now_and_then(), self._hand_out())

    async def _sweep_now_and_then(self) -> None:
        while True:
            self._queue_affected(None)
            await asyncio.sleep(_SWEEP_SECONDS)

    async def _hand_out(self) -> None:
        while True:
            await self._queue.wait()
            for key in self._queue.drain():
                if key in self._active:
                    self._again.add(key)
                    continue
                await self._places.acquire()
                if not self.valid:  # As after a freeze, before the lease has had its turn.
                    raise NotLeader(f"{self._name} no longer holds its lease")
                self._active[key] = asyncio.create_task(self._attempt(key))

    async def _attempt(self, key: K) -> None:
        limit = asyncio.timeout(_ACT_SECONDS)
        try:
            with metrics.RECONCILE_SECONDS.labels(self._name).time():
                async with limit:
                    self._queue.schedule(key, await self._act(key))
        except Conflict as error:
            self._count("conflict")
            if self._queue.failed(key) > _QUIET_CONFLICTS:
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
            self._places.release()
            if key in self._again:
                self._again.remove(key)
                self._queue.add(key)

    async def _act(self, key: K) -> float | None:
        if acts(self._controller):
            return await self._controller.act(key, Context(self.view, self._client))
        moment = Moment(self.now(), self._random, self._began)
        decision = self._controller.reconcile(self.view, key, moment)
        for call in calls_for(decision, self._client):
            await call()
        return decision.wake_at and (decision.wake_at - self.now()).total_seconds()

    def _count(self, result: str) -> None:
        metrics.RECONCILES.labels(self._name, result).inc()
