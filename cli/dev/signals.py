"""Requests to stop. A signal only sets a flag, so it never lands in the middle of a step."""

import signal
import time

_REPEAT_SECONDS = 1.0


class StopRequests:
    def __init__(self) -> None:
        self._first: float | None = None
        self.insisted = False
        """Whether the user has asked again."""
        signal.signal(signal.SIGINT, self._take)
        signal.signal(signal.SIGTERM, self._take)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # It is under nohup.
            signal.signal(signal.SIGHUP, self._take)

    @property
    def made(self) -> bool:
        return self._first is not None

    def _take(self, *_: object) -> None:
        # One Ctrl-C can arrive twice: from the terminal, and passed on by a wrapper script.
        if self._first is None:
            self._first = time.monotonic()
        elif time.monotonic() - self._first > _REPEAT_SECONDS:
            self.insisted = True
