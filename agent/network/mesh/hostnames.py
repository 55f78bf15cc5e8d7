"""The IP addresses of nodes that are known by a host name."""

import asyncio
import socket
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import ip_address

_WAIT = 2.0


def _look_up(name: str) -> str | None:
    """IPv4 first, since both ends must choose alike and plain VXLAN needs it."""
    with suppress(OSError, ValueError):
        found = socket.getaddrinfo(name, None, type=socket.SOCK_DGRAM)
        return min((family, str(address[0])) for family, _, _, _, address in found)[1]
    return None


def _literal(name: str) -> str | None:
    with suppress(ValueError):
        return str(ip_address(name))
    return None


class HostNames:
    def __init__(self) -> None:
        self.addresses: dict[str, str | None] = {}
        """By address or name. A name that stops resolving keeps its last address."""
        self._asked: dict[str, asyncio.Future[str | None]] = {}
        # A resolver that does not answer must not hold the threads that the agent shares.
        self._threads = ThreadPoolExecutor(4, "resolve")

    async def learn(self, names: Collection[str], again: Collection[str] = ()) -> bool:
        """Keep exactly these. It waits briefly for new ones. Returns whether an address changed."""
        loop, before = asyncio.get_running_loop(), self.addresses
        self.addresses = {n: before[n] if n in before else _literal(n) for n in names}
        due = [n for n in names if (n in again or n not in before) and not _literal(n)]
        for name in set(due) - self._asked.keys():
            self._asked[name] = loop.run_in_executor(self._threads, _look_up, name)
        if due:
            await asyncio.wait([self._asked[name] for name in due], timeout=_WAIT)
        for name in [name for name, answer in self._asked.items() if answer.done()]:
            if (address := self._asked.pop(name).result()) and name in self.addresses:
                self.addresses[name] = address
        return self.addresses != before
