"""Simulated time, the seed's dice, and a network that is as bad as the dice say."""

from datetime import timedelta
from heapq import heappop, heappush
from itertools import count
from random import Random

from tests.support.objects import START


class Clock:
    def __init__(self, seed=0, story=None):
        self.random = Random(seed)
        self.time = 0.0
        self.noise = 0.0
        """The chance of each small mishap: a lost message, a lost reply, a slow step."""
        self.story = story
        """A list to tell what happens in, if anyone is listening."""
        self._events = []
        self._order = count()

    def monotonic(self):
        return self.time

    def now(self):
        return START + timedelta(seconds=self.time)

    def tell(self, who, what):
        if self.story is not None:
            self.story.append(f"{self.time:8.3f}  {who}: {what}")

    def mishap(self, weight=1.0):
        return self.random.random() < self.noise * weight

    def after(self, seconds, action, *args):
        heappush(self._events, (self.time + seconds, next(self._order), action, args))

    def latency(self):
        return self.random.random() * (3 if self.mishap() else 0.01)

    def send(self, receive, *message):
        """It may be dropped, repeated much later, or overtaken."""
        if not self.noise:
            self.after(0.002, receive, *message)
            return
        if not self.mishap():
            self.after(self.latency(), receive, *message)
        if self.mishap():
            self.after(self.random.random() * 8, receive, *message)

    def run(self, seconds):
        end, events = self.time + seconds, self._events
        while events and events[0][0] <= end:
            at, _, action, args = heappop(events)
            self.time = max(at, self.time) + 2e-6
            action(*args)
        self.time = max(end, self.time)
