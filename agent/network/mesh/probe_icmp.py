"""ICMP echo over the mesh. A peer's kernel answers, so it works while the peer's agent is down."""

import asyncio
import os
import socket
import struct
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from ipaddress import IPv4Network
from pathlib import Path
from typing import NamedTuple

from covey.agent.network.table import Table

SMALL = 64
_LEAST_MTU = 576
_REPLY, _REQUEST = 0, 8
_HEADERS = 28
_MAGIC = b"covey"
_SOL_RAW, _ICMP_FILTER, _SO_RCVBUFFORCE = 255, 1, 33
_IP_MTU_DISCOVER, _IPV6_MTU_DISCOVER, _PMTUDISC_PROBE = 10, 23, 3
_IGNORES_ECHO = Path("/proc/sys/net/ipv4/icmp_echo_ignore_all")


class Target(NamedTuple):
    address: str
    size: int
    """The largest packet that tasks send between the two nodes."""


def own_address(subnet: str) -> str:
    return str(IPv4Network(subnet)[1])


def target_of(table: Table, node: str, name: str) -> Target | None:
    own, peer = table.peers.get(node), table.peers.get(name)
    if not (own and peer) or name == node:
        return None
    size = min(filter(None, (own.mtu, peer.mtu)), default=_LEAST_MTU)
    return Target(own_address(peer.subnet), max(size, SMALL + 1))


@contextmanager
def raw_socket(
    family: int, protocol: int, receive: Callable[[bytes, str], None]
) -> Generator[socket.socket]:
    """Its packets are never fragmented here, whatever the kernel has learnt about a path."""
    loop = asyncio.get_running_loop()

    def read() -> None:
        with suppress(OSError):
            for _ in range(256):
                packet, sender = raw.recvfrom(65_535)
                header = (packet[0] & 15) * 4 if family == socket.AF_INET else 0
                receive(packet[header:], sender[0])

    with socket.socket(family, socket.SOCK_RAW, protocol) as raw:
        raw.setblocking(False)
        if family == socket.AF_INET:
            raw.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _PMTUDISC_PROBE)
        else:
            raw.setsockopt(socket.IPPROTO_IPV6, _IPV6_MTU_DISCOVER, _PMTUDISC_PROBE)
        with suppress(PermissionError):  # It is refused in a user namespace.
            raw.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 4 << 20)
        loop.add_reader(raw, read)
        try:
            yield raw
        finally:
            loop.remove_reader(raw)


@contextmanager
def pinging(
    answered: Callable[[Target], None], *, stand_in: bool = False
) -> Generator[Callable[[Target], None]]:
    """Gives the function that sends one ping.

    With `stand_in`, other agents' pings are answered here if this kernel is set to ignore them.
    """
    ident, mark = os.urandom(2), _MAGIC + os.urandom(8)

    def send(kind: int, rest: bytes, address: str) -> None:
        with suppress(OSError):  # A packet that cannot be sent is one that is not answered.
            raw.sendto(_with_checksum(kind, rest), (address, 0))

    def receive(packet: bytes, sender: str) -> None:
        if packet[0] == _REPLY and packet.startswith(mark, 8):
            answered(Target(sender, len(packet) + 20))
        elif packet[0] == _REQUEST and packet.startswith(_MAGIC, 8):
            send(_REPLY, packet[4:], sender)

    def ping(target: Target) -> None:
        send(_REQUEST, ident + b"\0\0" + mark.ljust(target.size - _HEADERS), target.address)

    wanted = 1 << _REPLY
    if stand_in and _IGNORES_ECHO.read_text().strip() == "1":
        wanted |= 1 << _REQUEST
    with raw_socket(socket.AF_INET, socket.IPPROTO_ICMP, receive) as raw:
        raw.setsockopt(_SOL_RAW, _ICMP_FILTER, struct.pack("I", ~wanted & 0xFFFFFFFF))
        yield ping


def _with_checksum(kind: int, rest: bytes) -> bytes:
    # The ones' complement sum of 16-bit words is the whole number's remainder by 0xFFFF.
    total = int.from_bytes(bytes((kind, 0)) + rest + bytes(len(rest) % 2))
    return struct.pack("!BBH", kind, 0, -total % 0xFFFF) + rest
