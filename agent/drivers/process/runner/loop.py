"""The runner's event loop. Importing asyncio instead would cost memory and start-up time."""

import heapq
import itertools
import os
import selectors
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

Callback = Callable[[], object]

_LONGEST_WAIT = 3600


class Loop:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._timers: list[tuple[float, int, Callback]] = []
        self._order = itertools.count()
        self._on_signal: dict[int, Callback] = {}
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        self.watch(self._signals, self._take_signals)

    def watch(self, fd: int, callback: Callback, *, writing: bool = False) -> None:
        """Call back whenever `fd` can be read or, with `writing`, written as well."""
        self.unwatch(fd)
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if writing else 0)
        self._selector.register(fd, events, callback)

    def unwatch(self, fd: int) -> None:
        with suppress(KeyError):
            self._selector.unregister(fd)

    def call_at(self, when: float, callback: Callback) -> None:
        heapq.heappush(self._timers, (when, next(self._order), callback))

    def on_signal(self, number: int, callback: Callback) -> None:
        self._on_signal[number] = callback
        catch(number)

    def run_until(self, finished: Callable[[], bool]) -> None:
        while not finished():
            wait = self._timers[0][0] - time.monotonic() if self._timers else _LONGEST_WAIT
            for key, _ in self._selector.select(min(wait, _LONGEST_WAIT)):
                # An earlier callback of this turn may have closed the descriptor.
                if self._selector.get_map().get(key.fd) is key:
                    guarded(key.data)
            now = time.monotonic()
            while self._timers and self._timers[0][0] <= now:
                guarded(heapq.heappop(self._timers)[2])

    def _take_signals(self) -> None:
        for number in set(os.read(self._signals, 65536)):
            if callback := self._on_signal.get(number):
                guarded(callback)


def catch(number: int) -> None:
    """Make a signal harmless to this process only: children inherit an ignored one."""
    signal.signal(number, lambda _number, _frame: None)


def guarded(callback: Callback) -> None:
    """Log a callback's error. If it ended the runner, every task on the node would be lost."""
    try:
        callback()
    except Exception:
        with suppress(OSError):
            traceback.print_exc()
