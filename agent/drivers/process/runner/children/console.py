"""The standard streams of an interactive task's main program."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress

from covey.agent.drivers.process.runner.children.exec import open_streams, say
from covey.agent.drivers.process.runner.files import receive
from covey.agent.drivers.process.runner.loop import Loop


class Console:
    """Keeps the far ends of a program's streams, with its unread output, and lends them once.

    The agent gets them as it does a command's, and the `status` follows. The runner keeps the input
    open until `END_OF_INPUT`, so that the program does not take the agent's death for its end.
    """

    def __init__(
        self, loop: Loop, size: tuple[int, int] | None, hang_up: Callable[[], None]
    ) -> None:
        self._loop, self._hang_up = loop, hang_up
        self.near, self._far = open_streams(size)
        self._peer: socket.socket | None = None
        self._status: int | None = None

    def lend(self, peer: socket.socket) -> bool:
        """Return False if the streams have been lent before."""
        if self._peer:
            return False
        self._peer = peer
        with suppress(OSError):  # The next read finds that the agent is gone.
            socket.send_fds(peer, [b"{}\n"], self._far)
        self._loop.watch(peer.fileno(), lambda: self._receive(peer))
        if self._status is not None:
            self.ended(self._status)
        return True

    def ended(self, status: int) -> None:
        self._status = status
        if self._peer:
            say(self._peer, status=status)
            self.close()

    def close(self) -> None:
        while self._far:
            os.close(self._far.pop())
        if self._peer and self._peer.fileno() >= 0:
            self._loop.unwatch(self._peer.fileno())
            self._peer.close()

    def _receive(self, peer: socket.socket) -> None:
        if data := receive(peer, 1):
            os.close(self._far.pop(0))
        elif data is not None:
            self._loop.unwatch(peer.fileno())
            self._hang_up()
