"""Testing the path that the tunnel takes, outside the tunnel.

Two nodes send UDP packets of many sizes to each other's mesh port, where WireGuard or VXLAN drops
them as malformed. A raw socket gets a copy of those that have passed the node's firewall. So each
direction is tested by itself, and no other port is needed.
"""

import asyncio
import ctypes
import errno
import socket
import struct
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from ipaddress import ip_address

from covey.agent.network.mesh.probe_icmp import raw_socket
from covey.schemas.api.network import NodeCheck, Unsent

_SIZES = (*range(256, 1280, 32), *range(1280, 1500, 2), *range(1500, 9001, 100))
_ROUNDS, _ROUND_SECONDS, _LOOKUP_SECONDS = 4, 0.3, 1
_MAGIC = b"cvyp"
_SO_ATTACH_FILTER = 26


async def try_paths(check: str, node: str, port: int, addresses: Mapping[str, str]) -> NodeCheck:
    """`addresses` are the peers', by name."""
    mark = _MAGIC + check.encode()[:32]
    heard: dict[str, int] = {}
    unsent: dict[str, Unsent] = {}

    def receive(packet: bytes, _: str) -> None:
        if packet.startswith(mark, 8):
            size, _, rest = packet[8 + len(mark) :].decode("ascii", "replace").partition(" ")
            name = rest.partition(" ")[0]
            if name in addresses and len(size) < 6 and size.isdigit():
                heard[name] = max(heard.get(name, 0), int(size))

    async def send_to(name: str) -> None:
        found = await _resolve(addresses[name])
        if found is None or ip_address(found[1]).is_loopback:
            unsent[name] = "loopback" if found else "unresolved"
            return
        family, address = found
        if family not in sockets:
            unsent[name] = "no-route"
            return
        for _ in range(_ROUNDS):
            for size in _SIZES:
                length = size - (20 if family == socket.AF_INET else 40)
                # From the mesh's port too, so that a stateful firewall treats it as the tunnel.
                head = struct.pack("!4H", port, port, length, 0) + mark
                try:
                    packet = (head + f"{size} {node} ".encode()).ljust(length)
                    sockets[family].sendto(packet, (address, 0))
                except OSError as error:
                    if size == _SIZES[0] and error.errno not in (errno.EAGAIN, errno.ENOBUFS):
                        unsent[name] = "firewall" if error.errno == errno.EPERM else "no-route"
                    if error.errno not in (errno.EAGAIN, errno.ENOBUFS):
                        break
                    await asyncio.sleep(0.002)
            await asyncio.sleep(_ROUND_SECONDS)

    with ExitStack() as stack:
        sockets: dict[int, socket.socket] = {}
        for family in (socket.AF_INET, socket.AF_INET6):
            with suppress(OSError):  # The kernel may lack IPv6.
                raw = stack.enter_context(raw_socket(family, socket.IPPROTO_UDP, receive))
                _take_only_tests(raw)
                sockets[family] = raw
        await asyncio.gather(asyncio.sleep(_ROUNDS * _ROUND_SECONDS), *map(send_to, addresses))
    return NodeCheck(check=check, heard=heard, unsent=unsent)


async def _resolve(host: str) -> tuple[int, str] | None:
    with suppress(OSError, UnicodeError):
        async with asyncio.timeout(_LOOKUP_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_DGRAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        return family, str(address[0])
    return None


def _take_only_tests(raw: socket.socket) -> None:
    """Without a filter in the kernel, the agent would be sent a copy of all the node's UDP."""
    if raw.family == socket.AF_INET6:
        raw.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_CHECKSUM, 6)
    program = (
        # X = the length of the IP header, which only IPv4 includes
        (0xB1, 0, 0, 0) if raw.family == socket.AF_INET else (0x01, 0, 0, 0),
        (0x40, 0, 0, 8),  # A = the first word after the UDP header
        (0x15, 0, 1, int.from_bytes(_MAGIC)),
        (0x06, 0, 0, 512),  # Keep this many bytes
        (0x06, 0, 0, 0),
    )
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    attached = struct.pack("HP", len(program), ctypes.addressof(code))
    raw.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, attached)
