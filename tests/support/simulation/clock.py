"""Simulated time, the seed's random numbers, and an unreliable network."""

from datetime import timedelta
from heapq import heappop, heappush
from itertools import count
from random import Random

from tests.support.objects import START


class Clock:
    def __init__(self, seed=0, trace=None):
        self.random = Random(seed)
        self.time = 0.0
        self.start = START
        self.fault_rate = 0.0
        """The chance of each small fault: a lost message, a lost reply, a slow step."""
        self.trace = trace
        """If it is a list, it gains a line for everything that happens."""
        self._events = []
        self._order = count()

    def monotonic(self):
        return self.time

    def now(self):
        return self.start + timedelta(seconds=self.time)

    def log(self, who, what):
        if self.trace is not None:
            self.trace.append(f"{self.time:8.3f}  {who}: {what}")

    def small_fault(self, weight=1.0):
        return self.random.random() < self.fault_rate * weight

    def after(self, seconds, action, *args):
        heappush(self._events, (self.time + seconds, next(self._order), action, args))

    def latency(self):
        return self.random.random() * (3 if self.small_fault() else 0.01)

    def send(self, receive, *message):
        """A message may be dropped, repeated much later, or overtaken."""
        if not self.fault_rate:
            self.after(0.002, receive, *message)
            return
        if not self.small_fault():
            self.after(self.latency(), receive, *message)
        if self.small_fault():
            self.after(self.random.random() * 8, receive, *message)

    def run(self, seconds):
        end, events = self.time + seconds, self._events
        while events and events[0][0] <= end:
            at, _, action, args = heappop(events)
            self.time = max(at, self.time) + 2e-6
            action(*args)
        self.time = max(end, self.time)
