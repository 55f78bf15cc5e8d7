"""The kernel's announcements of changes to the ruleset, links and routes, so that nothing polls."""

import asyncio
import errno
import socket
import struct
from collections.abc import Callable, Iterator

from covey.agent.network.mesh.layout import TABLE

_AF_NETLINK, _ROUTE, _NETFILTER = 16, 0, 12
_NFTABLES_GROUP = 1 << 6
_ROUTE_GROUPS = 1 | 1 << 4 | 1 << 6 | 1 << 7 | 1 << 23
"""Links, and IPv4's addresses, routes, rules and sysctls."""
_NEW_GENERATION = 10 << 8 | 15
_GET_GENERATION = struct.pack("=IHHII4x", 20, 10 << 8 | 16, 1, 0, 0)


class _Subscription:
    def __init__(self, protocol: int, groups: int, readable: Callable[[], None]) -> None:
        self._socket = socket.socket(_AF_NETLINK, socket.SOCK_RAW, protocol)
        try:
            self._socket.setblocking(False)
            self._socket.bind((0, groups))
        except OSError:
            self._socket.close()
            raise
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._socket, readable)

    def _read(self) -> Iterator[bytes | None]:
        """None stands for messages that were lost."""
        while True:
            try:
                yield self._socket.recv(65536)
            except BlockingIOError:
                return
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                yield None

    def close(self) -> None:
        self._loop.remove_reader(self._socket)
        self._socket.close()


class RouteEvents(_Subscription):
    def __init__(self, changed: Callable[[], None]) -> None:
        def readable() -> None:
            for _ in self._read():
                changed()

        super().__init__(_ROUTE, _ROUTE_GROUPS, readable)


def _naming(table: str) -> bytes:
    """The attribute with which every message names its table."""
    return struct.pack("=HH", len(table) + 5, 1) + table.encode() + b"\0"


def _generation_in(message: bytes) -> int:
    return int.from_bytes(message[18:20])


def _generation() -> int:
    """The number of the ruleset's last transaction, in 16 bits."""
    with socket.socket(_AF_NETLINK, socket.SOCK_RAW, _NETFILTER) as kernel:
        kernel.send(_GET_GENERATION)
        return _generation_in(kernel.recv(4096))


class RulesetEvents(_Subscription):
    """Counts the transactions that write to the mesh's table, the agent's own included."""

    def __init__(self, changed: Callable[[], None], iptables_changed: Callable[[], None]) -> None:
        self._changed, self._iptables_changed = changed, iptables_changed
        self._last = _generation()
        self.writes: set[int] = set()
        self.others_wrote = False
        """Set when any other table changes."""
        super().__init__(_NETFILTER, _NFTABLES_GROUP, self._readable)

    def _readable(self) -> None:
        start, lost = self._last, False
        for message in self._read():
            if message is None:
                lost = True
                continue
            self._last = _generation_in(message)
            if _naming(TABLE) in message:
                self.writes.add(self._last)
            elif struct.unpack_from("=H", message, 4)[0] != _NEW_GENERATION:
                self.others_wrote = True
            if _naming("filter") in message:
                self._iptables_changed()
        if lost:
            self._last = _generation()
            missed = range(start + 1, start + 1 + (self._last - start) % 65536)
            self.writes.update(number % 65536 for number in missed)
            self.others_wrote = True
            self._iptables_changed()
        if self.writes:
            self._changed()

    def take_writes(self) -> int:
        self._readable()
        count, self.writes = len(self.writes), set()
        return count
