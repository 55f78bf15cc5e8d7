"""Subnets for the Engine's networks, and containers' addresses in them. No I/O."""

from collections.abc import Collection, Container, Iterable
from ipaddress import IPv4Network

from covey.agent.network.engine.snapshot import FIRST_SLOT
from covey.agent.network.engine.topology import digest

_PREFIX = 22
"""A Linux bridge has at most 1,023 ports."""
_RESERVED = 2
"""The network's own address, and its gateway."""


def free_subnet(
    blocks: Iterable[IPv4Network], taken: Collection[IPv4Network]
) -> tuple[IPv4Network, IPv4Network] | None:
    """The first block with room, and a subnet of it."""
    for block in sorted(blocks):
        for subnet in block.subnets(new_prefix=max(_PREFIX, block.prefixlen)):
            if not any(subnet.overlaps(other) for other in taken):
                return block, subnet
    return None


def free_address(
    subnet: IPv4Network, taken: Container[str], service: str | None, slot: str
) -> str | None:
    """A slot starts from the same address each time, so its next task usually inherits it.

    A global service's slots are named by node. One of them takes the address of slot 1, to which
    the service's name leads before it has a task.
    """
    usual = None if slot.isdigit() else free_address(subnet, (), service, FIRST_SLOT)
    if usual and usual not in taken:
        return usual
    size, first = subnet.num_addresses - _RESERVED - 1, int(digest(service, slot), 16)
    candidates = (str(subnet[_RESERVED + (first + step) % size]) for step in range(size))
    return next((address for address in candidates if address not in taken), None)
