"""Runs several controllers on one view, with no store, no leases and a clock that jumps."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from datetime import datetime
from heapq import heappop, heappush
from itertools import count
from typing import Any

from covey.bus.cache.view import Change, View
from covey.controllers.runtime.controller import Controller
from covey.controllers.runtime.decision import Decision, Moment


class MemoryLoop:
    """Wakes controllers as in production: only through `affected` and their own timers.

    Each decision lands at once, so none conflicts. A subclass chooses the order of the queued
    keys, and passes each to `step`.
    """

    def __init__(self, view: View, controllers: Iterable[Controller[Any]], moment: Moment) -> None:
        self.view = view
        self.moment = moment
        self.controllers = {controller.name: controller for controller in controllers}
        self.queues = {name: OrderedDict[Hashable, None]() for name in self.controllers}
        self._wake_at: dict[tuple[str, Hashable], datetime] = {}
        self._timers: list[tuple[datetime, int, str, Hashable]] = []
        """A heap, which also holds timers that have since been replaced or cleared."""
        self._tie_breaks = count()

    def wake(self, name: str, keys: Iterable[Hashable]) -> None:
        queue = self.queues[name]
        for key in keys:
            queue[key] = None

    def notify(self, change: Change) -> None:
        """Queue what a change affects. The view must already hold it."""
        kind = type(change.obj)
        for name, controller in self.controllers.items():
            if kind in controller.watches and (keys := controller.affected(self.view, change)):
                self.wake(name, keys)

    def step(self, name: str, key: Hashable) -> Decision:
        """Take a key from the controller's queue, reconcile it, and commit the decision."""
        del self.queues[name][key]
        decision = self.decide(name, key)
        if (at := decision.wake_at) is None:
            self._wake_at.pop((name, key), None)
        elif at != self._wake_at.get((name, key)):
            self._wake_at[name, key] = at
            heappush(self._timers, (at, next(self._tie_breaks), name, key))
        if decision.changes:
            self.commit(name, decision.changes)
            if not decision.final:
                self.wake(name, (key,))
        return decision

    def decide(self, name: str, key: Hashable) -> Decision:
        return self.controllers[name].reconcile(self.view, key, self.moment)

    def commit(self, writer: str, changes: list[Change]) -> None:
        for change in changes:
            self.write(writer, change)
        for change in changes:
            self.notify(change)

    def write(self, writer: str, change: Change) -> None:
        obj = change.obj
        self.view.put(type(obj), obj.metadata.key, change.new)

    def advance(self, until: datetime | None = None) -> bool:
        """Move the clock to the next timer, and queue every key that is due by then.

        Returns False, and leaves the clock alone, if no timer is due by `until`.
        """
        fired = False
        while self._timers and (until is None or self._timers[0][0] <= until):
            at, _, name, key = heappop(self._timers)
            if self._wake_at.get((name, key)) != at:
                continue
            del self._wake_at[name, key]
            if self.worth_waiting_for(key):
                fired, until = True, max(at, self.moment.now)
                self.moment = replace(self.moment, now=until)
                self.wake(name, (key,))
        return fired

    def worth_waiting_for(self, key: Hashable) -> bool:
        """If not, the key's timer is dropped when its turn comes."""
        return True
