"""Whether the dispatcher can hear the bus, so that it never blames a node for its own outage."""

from collections.abc import Callable


class BusCheck:
    """Follows the echoes that the dispatcher sends itself on the heartbeats' connection."""

    def __init__(self, clock: Callable[[], float], node_timeout: float) -> None:
        self._clock = clock
        self._longest_gap = max(1.0, node_timeout / 3)
        self._until = float("-inf")
        """Heartbeats that were sent before this have had their chance to arrive."""
        self._since = float("inf")
        """When the present unbroken run of echoes began."""

    @property
    def healthy(self) -> bool:
        return self._clock() - self._until < self._longest_gap

    def silence(self, last_heard: float) -> float:
        """How long a node has certainly been silent. A break in the echoes restarts the count."""
        return self._until - max(last_heard, self._since)

    def reconnected(self) -> None:
        self._since = self._clock()

    def echoed(self, sent: float) -> None:
        if sent - self._until > self._longest_gap:
            self._since = sent
        self._until = max(self._until, sent)
