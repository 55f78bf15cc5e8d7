"""Holds back a task's stop order until nodes have stopped sending it new connections."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

_LONGEST_SECONDS, _SECONDS_PER_NODE = 2.0, 0.002
"""The table takes longer to reach a larger fleet."""
_MARGIN_SECONDS = 0.1
"""For the task to accept the last connections that were sent to it."""


class _Hold(NamedTuple):
    node: str
    revision: int
    since: float


class HeldStops:
    """A hold only delays an order. The task counts as running until its node reports its end."""

    def __init__(self) -> None:
        self._unacknowledged = OrderedDict[str, _Hold]()
        self._in_margin = OrderedDict[str, _Hold]()
        self._longest = _LONGEST_SECONDS

    def __contains__(self, uid: object) -> bool:
        return uid in self._unacknowledged or uid in self._in_margin

    def hold(self, uid: str, node: str, revision: int, now: float) -> None:
        """From this revision on, the table does not route to the task."""
        self._unacknowledged.pop(uid, None)
        self._unacknowledged[uid] = _Hold(node, revision, now)

    def release(self, settled: int, nodes: int, now: float) -> Iterator[str]:
        """End the holds that are over, and yield their nodes."""
        self._longest = _LONGEST_SECONDS + _SECONDS_PER_NODE * nodes
        while hold := _first(self._unacknowledged):
            if hold.revision > settled and now < hold.since + self._longest:
                break
            uid, _ = self._unacknowledged.popitem(last=False)
            self._in_margin.pop(uid, None)
            self._in_margin[uid] = hold._replace(since=now)
        while (hold := _first(self._in_margin)) and now >= hold.since + _MARGIN_SECONDS:
            self._in_margin.popitem(last=False)
            yield hold.node

    def due(self) -> Iterator[float]:
        """When `release` may next have something to do, if no node acknowledges anything."""
        if hold := _first(self._unacknowledged):
            yield hold.since + self._longest
        if hold := _first(self._in_margin):
            yield hold.since + _MARGIN_SECONDS


def _first(holds: OrderedDict[str, _Hold]) -> _Hold | None:
    return next(iter(holds.values()), None)
