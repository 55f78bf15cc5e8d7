"""Pages through a node's receipts, for a session whose welcome has asked for them."""

from collections.abc import Iterable
from itertools import islice

from covey.schemas.protocol import RunReceipt

_RECEIPTS_PER_SYNC = 200


class ReceiptPages:
    """A page goes with every heartbeat until one of those is acknowledged."""

    def __init__(self, receipts: Iterable[RunReceipt], forgotten: int | None) -> None:
        self.forgotten = forgotten
        self.number = 1
        self._rest = iter(receipts)
        self.page, self._next = self._read(), self._read()

    @property
    def more(self) -> bool:
        return bool(self._next)

    def turn(self) -> None:
        self.number, self.page, self._next = self.number + 1, self._next, self._read()

    def _read(self) -> tuple[RunReceipt, ...]:
        return tuple(islice(self._rest, _RECEIPTS_PER_SYNC))
