"""When a node is sent an update: bursts of placements are batched, and a window limits sending."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator

from covey.bus.cache.view import Change, Index, View
from covey.schemas import Desired, Task

WINDOW = 128
_FIRST_RESEND, _LONGEST_RESEND = 1.0, 8.0

_BURST_NODES = 100
_QUIET_SECONDS, _LONGEST_SECONDS = 0.3, 3.0
_SECONDS_PER_NODE = 0.003
"""In a larger fleet, a burst takes longer to come round to each node again."""


def _is_untried(task: object) -> bool:
    """Whether it is a task that the scheduler has yet to place, or to give a reason."""
    if not isinstance(task, Task) or task.placement or task.status.reason:
        return False
    return task.spec.desired is Desired.RUNNING or task.staged


class SchedulerBacklog(Index):
    kinds = (Task,)

    def __init__(self) -> None:
        self.tasks = 0

    def update(self, old: Task | None, new: Task | None) -> None:
        self.tasks += _is_untried(new) - _is_untried(old)


def ends_burst(view: View, placements: list[Change]) -> bool:
    """Whether these placements used up the scheduler's backlog.

    Tasks that once fit nowhere are not in the backlog, so a burst of those ends by going quiet.
    """
    from_backlog = any(_is_untried(old) for old, _ in placements)
    return from_backlog and not view.index(SchedulerBacklog).tasks


class UpdateBatcher:
    """Holds back the updates for a commit that places tasks on very many nodes.

    A large service reaches each node a task at a time, over many commits, and a message per task
    would cost more than all else. Any other change goes out at once, with what its node is owed.
    """

    def __init__(self) -> None:
        self._ordinary: set[str] = set()
        self._batched: set[str] = set()
        self._began = self._latest = 0.0

    def note(self, placed_on: set[str], otherwise: Iterable[str], now: float) -> None:
        """Take the nodes that one commit placed tasks on, and the others that it concerns."""
        self._ordinary.update(otherwise)
        if len(placed_on) < _BURST_NODES:
            self._ordinary |= placed_on
            return
        if not self._batched:
            self._began = now
        self._batched |= placed_on
        self._latest = now

    def release(self) -> None:
        """No more commits are expected, so the batched nodes are due."""
        self._latest = float("-inf")

    def wait(self, now: float) -> float | None:
        """Seconds until the batched nodes are due; None if there are none."""
        longest = max(_LONGEST_SECONDS, _SECONDS_PER_NODE * len(self._batched))
        due = min(self._latest + _QUIET_SECONDS, self._began + longest)
        return max(0, due - now) if self._batched else None

    def take_due(self, now: float) -> list[tuple[str, bool]]:
        """The nodes to push to now, each with whether it was batched."""
        due = [(node, False) for node in sorted(self._ordinary)]
        self._ordinary.clear()
        if self.wait(now) == 0:
            due += ((node, True) for node in self._batched)
            self._batched.clear()
        return due


class SendWindow:
    """Only `WINDOW` nodes at a time have a new update to answer, and the others take turns.

    If a whole fleet answered at once, the answers would queue for so long that both sides would
    repeat themselves, and the repeats would crowd out the heartbeats.
    """

    def __init__(self) -> None:
        self._window: dict[str, int] = {}
        """The places that each node takes."""
        self._taken = 0
        self._waiting: OrderedDict[str, None] = OrderedDict()
        self._waiting_in_bulk: OrderedDict[str, None] = OrderedDict()
        self._resends: dict[str, tuple[float, float]] = {}

    @property
    def full(self) -> bool:
        return self._taken >= WINDOW

    @property
    def has_queue(self) -> bool:
        return bool(self._waiting or self._waiting_in_bulk)

    def queue(self, node: str, bulk: bool) -> None:
        (self._waiting_in_bulk if bulk else self._waiting)[node] = None

    def next_in_line(self) -> Iterator[str]:
        """While the window is not full: the nodes that have waited longest, `bulk` ones last."""
        while not self.full and (waiting := self._waiting or self._waiting_in_bulk):
            yield waiting.popitem(last=False)[0]

    def sent(self, node: str, now: float, places: int = 1) -> None:
        self._taken += places - self._window.get(node, 0)
        self._window[node] = places
        self._resends[node] = (now + _FIRST_RESEND, _FIRST_RESEND)

    def settled(self, node: str) -> None:
        """The node's update was acknowledged, or its session is over."""
        self._taken -= self._window.pop(node, 0)
        self._resends.pop(node, None)

    def overdue(self, now: float) -> list[str]:
        """The nodes to resend to. They leave the window, so that silent nodes cannot fill it."""
        late = {node: wait for node, (due, wait) in self._resends.items() if due <= now}
        for node, wait in late.items():
            longer = min(wait * 2, _LONGEST_RESEND)
            self._resends[node] = (now + longer, longer)
            self._taken -= self._window.pop(node, 0)
        return list(late)
