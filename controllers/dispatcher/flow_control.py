"""Which nodes to send an update to, and when."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator

from covey.bus.cache.view import View
from covey.schemas import Service, Task

_WIDE = 100
_QUIET_SECONDS, _LONGEST_SECONDS = 0.3, 3.0
_SECONDS_PER_NODE = 0.003
"""In a larger fleet, a burst takes longer to come round to each node again."""


def ends_burst(view: View, placed: Iterable[Task]) -> bool:
    """Whether a large service's last slot is among them. The scheduler places that one last."""
    last = max(placed, key=lambda task: task.spec.slot or 0, default=None)
    if last is None or (last.spec.slot or 0) < _WIDE:
        return False
    service = view.get(Service, last.owner_key)
    return service is not None and service.spec.replicas == last.spec.slot


class UpdateBatcher:
    """A large service reaches each node a task at a time, over many commits, and a message per
    task would cost more than all else. So the nodes of a commit that places tasks on very many
    wait for the commits that follow. Any other change goes out at once, and takes those along."""

    def __init__(self) -> None:
        self._now: set[str] = set()
        self._later: set[str] = set()
        self._began = self._latest = 0.0

    def note(self, placed_on: set[str], otherwise: Iterable[str], now: float) -> None:
        """The nodes that one commit concerns."""
        self._now.update(otherwise)
        if len(placed_on) < _WIDE:
            self._now |= placed_on
            return
        if not self._later:
            self._began = now
        self._later |= placed_on
        self._latest = now

    def release(self) -> None:
        """No more commits are expected, so the gathered nodes are due."""
        self._latest = float("-inf")

    def wait(self, now: float) -> float | None:
        """Seconds until the gathered nodes are due; None if there are none."""
        longest = max(_LONGEST_SECONDS, _SECONDS_PER_NODE * len(self._later))
        due = min(self._latest + _QUIET_SECONDS, self._began + longest)
        return max(0, due - now) if self._later else None

    def take_due(self, now: float) -> list[tuple[str, bool]]:
        """The nodes to push to, each with whether it is part of a burst."""
        due = [(node, False) for node in sorted(self.take_ordinary())]
        return due + [(node, True) for node in self.take_batched(now)]

    def take_ordinary(self) -> set[str]:
        due, self._now = self._now, set()
        return due

    def take_batched(self, now: float) -> set[str]:
        if (wait := self.wait(now)) is None or wait > 0:
            return set()
        due, self._later = self._later, set()
        return due


WINDOW = 128
_FIRST_RESEND, _LONGEST_RESEND = 1.0, 8.0


class SendWindow:
    """Only `WINDOW` nodes at a time have a new update to answer, and the others take turns.

    If a whole fleet answered at once, the answers would queue for so long that both sides would
    repeat themselves, and the repeats would crowd out the heartbeats.
    """

    def __init__(self) -> None:
        self._window: set[str] = set()
        self._waiting: OrderedDict[str, None] = OrderedDict()
        self._waiting_in_bulk: OrderedDict[str, None] = OrderedDict()
        self._resends: dict[str, tuple[float, float]] = {}

    @property
    def full(self) -> bool:
        return len(self._window) >= WINDOW

    def queue(self, node: str, bulk: bool) -> None:
        (self._waiting_in_bulk if bulk else self._waiting)[node] = None

    def next_in_line(self) -> Iterator[str]:
        """For as long as there is room: the nodes that have waited longest, those in bulk last."""
        while not self.full and (waiting := self._waiting or self._waiting_in_bulk):
            yield waiting.popitem(last=False)[0]

    def sent(self, node: str, now: float) -> None:
        self._window.add(node)
        self._resends[node] = (now + _FIRST_RESEND, _FIRST_RESEND)

    def settled(self, node: str) -> None:
        """Its update was acknowledged, or its session is over."""
        self._window.discard(node)
        self._resends.pop(node, None)

    def overdue(self, now: float) -> list[str]:
        """Those to send to again. They leave the window, so that silent nodes cannot fill it."""
        late = {node: wait for node, (due, wait) in self._resends.items() if due <= now}
        for node, wait in late.items():
            longer = min(wait * 2, _LONGEST_RESEND)
            self._resends[node] = (now + longer, longer)
            self._window.discard(node)
        return list(late)
