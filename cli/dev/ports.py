"""Loopback ports that stay ours, although the server on one may be down for a while."""

import random
import socket
from pathlib import Path

from covey.schemas import CoveyError

LOOPBACK = "127.0.0.1"

_BELOW_TASK_PORTS = range(10_000, 20_000)
_EPHEMERAL_RANGE = Path("/proc/sys/net/ipv4/ip_local_port_range")


class Ports:
    """Reserves TCP ports until it is closed, or its process ends.

    The lock on a TCP port is the UDP port of the same number. Unlike a lock file it holds among
    all users of the machine, and leaves nothing behind.
    """

    def __init__(self) -> None:
        self._locks: list[socket.socket] = []

    def claim(self, port: int) -> bool:
        """Reserve this port, if it is free."""
        lock = socket.socket(type=socket.SOCK_DGRAM)
        try:
            lock.bind((LOOPBACK, port))
            with socket.create_server((LOOPBACK, port)):
                self._locks.append(lock)
        except OSError:
            lock.close()
            return False
        return True

    def pick(self, preferred: int | None = None) -> int:
        """Reserve a port that neither a task nor an outgoing connection will be given."""
        if preferred and self.claim(preferred):
            return preferred
        candidates = _candidates()
        # Not the global generator, which a test may have seeded alike in every worker.
        for port in random.Random().sample(candidates, min(len(candidates), 500)):
            if self.claim(port):
                return port
        raise CoveyError(f"found no free port on {LOOPBACK}")

    def close(self) -> None:
        while self._locks:
            self._locks.pop().close()


def _candidates() -> list[int]:
    try:
        low, high = map(int, _EPHEMERAL_RANGE.read_text().split())
    except (OSError, ValueError):
        low, high = 49_152, 65_535
    outside = [port for port in _BELOW_TASK_PORTS if not low <= port <= high]
    return outside or list(_BELOW_TASK_PORTS)
