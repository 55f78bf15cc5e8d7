"""Divides an address range, and chooses a free part of it for a name."""

import hashlib
from collections.abc import Container
from ipaddress import IPv4Address, IPv4Network


class Pool:
    """The subnets of one size in a range, or with no `prefix` its single addresses."""

    def __init__(self, cidr: str, prefix: int | None = None) -> None:
        network = IPv4Network(cidr)
        self._suffix = f"/{prefix}" if prefix else ""
        first, last = int(network.network_address), int(network.broadcast_address)
        if prefix:
            self._starts = range(first, last, 2 ** (32 - prefix))
        else:
            self._starts = range(first + 1, last)

    def __len__(self) -> int:
        return len(self._starts)

    def __contains__(self, part: str) -> bool:
        try:
            start = int(IPv4Address(part.partition("/")[0]))
        except ValueError:
            return False
        return start in self._starts and part == self._written(start)

    def choose(self, name: str, taken: Container[str]) -> str | None:
        """The search begins at the name's hash, so a name tends to get the same part again."""
        size = len(self._starts)
        first = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest())
        parts = (self._written(self._starts[(first + step) % size]) for step in range(size))
        return next((part for part in parts if part not in taken), None)

    def _written(self, start: int) -> str:
        return f"{IPv4Address(start)}{self._suffix}"
