"""The base of the loops that a leader runs: changes and a periodic resync fill a work queue."""

import asyncio
from abc import ABC, abstractmethod
from datetime import datetime
from random import Random

from prometheus_client import Counter, Gauge, Histogram

from covey.bus.cache.view import Change, K, Listener
from covey.common.background import first_to_end
from covey.controllers.runtime.controller import Controller, Term
from covey.controllers.runtime.queue import WorkQueue

QUIET_CONFLICTS = 8
"""How many conflicts in a row a key may have before they are logged."""

_RESYNC_SECONDS = 300

_RECONCILES = Counter(
    "covey_reconcile", "Keys reconciled, by result: ok, conflict or error", ["controller", "result"]
)
RECONCILE_SECONDS = Histogram(
    "covey_reconcile_duration_seconds",
    "Time to decide and commit one batch of keys",
    ["controller"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
_QUEUE_DEPTH = Gauge("covey_workqueue_depth", "Keys waiting to be reconciled", ["controller"])


class ReconcileLoop(Term[K], ABC):
    """One term of leadership. It is the `Term` that the controller's `lead` is given."""

    def __init__(self, controller: Controller[K], name: str, began: datetime) -> None:
        self._controller = controller
        self._name = name
        self._began = began
        self._queue = WorkQueue[K]()
        self._random = Random()
        self._started = asyncio.Event()
        self._listeners: list[Listener] = [self._queue_affected]

    @abstractmethod
    async def _take_keys(self) -> None:
        """Work through the queue for as long as the term lasts."""

    def wake(self, key: K) -> None:
        self._queue.add(key)

    def listen(self, listener: Listener) -> None:
        self._listeners.append(listener)

    async def _follow(self, listeners: list[Listener]) -> None:
        """Join a cache's listeners, and work until something raises."""
        for result in ("ok", "conflict", "error"):
            self._count(result, 0)  # `rate` misses a series' first step.
        depth = _QUEUE_DEPTH.labels(self._name)
        depth.set_function(self._queue.__len__)
        listeners.append(self._notify)
        try:
            await first_to_end(self._work(), self._lead())
        finally:
            listeners.remove(self._notify)
            depth.set_function(lambda: 0)

    def _notify(self, changes: list[Change] | None) -> None:
        for listener in self._listeners:
            listener(changes)

    def _queue_affected(self, changes: list[Change] | None) -> None:
        if changes is None:
            self._queue.resync(self._controller.keys(self.view))
        for change in changes or ():
            for key in self._controller.affected(self.view, change):
                self._queue.add(key)

    async def _lead(self) -> None:
        await self._controller.lead(self, self._started.set)
        await asyncio.Event().wait()

    async def _work(self) -> None:
        await self._started.wait()
        self._queue_affected(None)
        await first_to_end(self._take_keys(), self._resync_periodically())

    async def _resync_periodically(self) -> None:
        while True:
            await asyncio.sleep(_RESYNC_SECONDS)
            self._queue_affected(None)

    def _count(self, result: str, keys: int = 1) -> None:
        _RECONCILES.labels(self._name, result).inc(keys)
