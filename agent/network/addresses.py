"""Gives a node's containers their addresses. No I/O."""

from collections.abc import Iterable
from ipaddress import IPv4Address

from covey.schemas.network import TableChange, container_addresses


class AddressPool:
    """An address is reused as late as possible, and only once no node sends traffic to it.

    Numbers are those of the table's changes.
    """

    def __init__(self, node: str, freed: Iterable[str] = ()) -> None:
        """`freed` is what an earlier agent had freed, the least recent first."""
        self.freed = dict.fromkeys(freed, 1)
        """By address, the change that every node must have applied before it is reused."""
        self.settled = 0
        """The last change that every node has applied."""
        self._node, self._number = node, 0
        self._held: set[str] = set()
        self._listed: dict[str, str] = {}
        """The address of each of this node's members in the table."""

    def hold(self, address: str) -> None:
        self._held.add(address)
        self.freed.pop(address, None)

    def free(self, address: str) -> None:
        self._held.discard(address)
        self.freed[address] = max(self._number, 1)

    def follow(self, change: TableChange, number: int) -> None:
        self._number = number
        for key in [*(self._listed if change.whole else ()), *change.members]:
            member, old = change.members.get(key), self._listed.pop(key, None)
            if member and member.node == self._node:
                self._listed[key] = member.address
            if old and old != self._listed.get(key) and old not in self._held:
                self.freed[old] = number

    def next_in(self, subnet: str) -> str | None:
        """The address to give next. None if all are held, or cannot be reused yet."""
        used = self._held.union(self._listed.values())
        for address in map(str, map(IPv4Address, container_addresses(subnet))):
            if address not in used and address not in self.freed:
                return address
        freed = (each for each, number in self.freed.items() if number <= self.settled)
        return next((each for each in freed if each not in used and is_in(each, subnet)), None)

    def is_full(self, subnet: str) -> bool:
        return sum(is_in(address, subnet) for address in self._held) >= capacity(subnet)


def capacity(subnet: str) -> int:
    return len(container_addresses(subnet))


def is_in(address: str, subnet: str) -> bool:
    return int(IPv4Address(address)) in container_addresses(subnet)
