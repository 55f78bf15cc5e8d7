"""A command's output that its client has not yet acknowledged."""

from collections import deque
from itertools import islice

from covey.agent.drivers.base import Output
from covey.schemas.api.exec import PAGE_BYTES

_PIECES_PER_PAGE = 1000
"""Each costs bytes of its own in a message, however little it holds."""


class Backlog:
    def __init__(self) -> None:
        self.start = self.end = 0
        self._pieces: deque[Output] = deque()

    @property
    def full(self) -> bool:
        """Two pages, so that one fills while the other travels."""
        return self.end - self.start >= 2 * PAGE_BYTES or len(self._pieces) >= 2 * _PIECES_PER_PAGE

    def add(self, output: Output) -> None:
        self._pieces.append(output)
        self.end += len(output.data)

    def forget_before(self, offset: int) -> None:
        while self.start < offset:
            stream, data = self._pieces.popleft()
            if rest := data[offset - self.start :]:
                self._pieces.appendleft(Output(stream, rest))
            self.start += len(data) - len(rest)

    def page(self) -> list[Output]:
        page: list[Output] = []
        room = PAGE_BYTES
        for stream, data in islice(self._pieces, _PIECES_PER_PAGE):
            page.append(Output(stream, data[:room]))
            if (room := room - len(data)) <= 0:
                break
        return page
