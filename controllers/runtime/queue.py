"""A de-duplicating work queue with timers and per-key back-off."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Generic

from covey.bus.cache.view import K
from covey.common.background import wait_for_event

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.01, 10.0


class WorkQueue(Generic[K]):
    def __init__(self) -> None:
        self._due: OrderedDict[K, None] = OrderedDict()
        self._resync: list[K] = []
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}
        self._has_work = asyncio.Event()

    def __len__(self) -> int:
        return len(self._due) + len(self._resync)

    @property
    def resyncing(self) -> bool:
        return bool(self._resync)

    def add(self, key: K) -> None:
        self._due[key] = None
        self._has_work.set()

    def resync(self, keys: Iterable[K]) -> None:
        """Queue a full pass, to be worked through without holding up other keys."""
        self._resync = list(keys)[::-1]
        self._has_work.set()

    def drain(self) -> Iterator[K]:
        """Take keys until none is left. A resync gets every other turn, so nothing starves."""
        while self._due or self._resync:
            if self._due:
                yield self._due.popitem(last=False)[0]
            if self._resync:
                yield self._resync.pop()

    async def wait(self) -> None:
        while not self:
            await wait_for_event(self._has_work, None)

    def schedule(self, key: K, seconds: float | None) -> None:
        """Replace the key's timer. None clears it."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if seconds is not None:
            self._timers[key] = self._add_later(key, seconds)

    def _add_later(self, key: K, seconds: float) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(seconds, self.add, key)

    def succeeded(self, key: K) -> None:
        self._failures.pop(key, None)

    def failed(self, key: K) -> int:
        """Retry the key, at once and then with back-off. Returns its failures in a row."""
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        if failures == 1:
            self.add(key)
        else:
            self.schedule(key, min(_FIRST_BACKOFF * 2 ** min(failures - 2, 20), _LONGEST_BACKOFF))
        return failures

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
