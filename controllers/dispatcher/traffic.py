"""When a node may be sent an update, and when one is sent again."""

from collections import OrderedDict
from collections.abc import Iterator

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

    def turns(self) -> Iterator[str]:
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
