"""The text of a container's /etc/hosts, which changes while programs read it. No I/O.

A mounted file cannot be replaced, and a reader may get one part from before a write and the next
from after it. So no line moves or changes its length, and the file never shrinks.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from covey.agent.network.names import LOOPBACK_HOSTS
from covey.schemas.manifest.models.resolver import HOST_GATEWAY

Hosts = Mapping[str, Sequence[str]]
"""Each name's addresses, in order."""

LOCALHOST = LOOPBACK_HOSTS.encode()
HOST_CONF = b"multi on\n"
"""Without this in /etc/host.conf, glibc gives only a name's first address."""

_WIDTH = 64
"""Lines are multiples of this, so that no address lies across two reads."""
_END = b" #\n"
"""It marks Covey's lines. Any others are the container's own, and are kept."""
_LONGEST = 8 * _WIDTH
_CACHED = 4096
"""Most lines are the same in all of a node's files."""


def extra_lines(extra_hosts: Mapping[str, str], gateway: str | None) -> str:
    """The lines for a manifest's `extraHosts`. With no gateway, its names are left out."""
    found = ((gateway if to == HOST_GATEWAY else to, name) for name, to in extra_hosts.items())
    return "".join(f"{address} {name}\n" for address, name in found if address)


def without(hosts: Hosts, names: Iterable[str]) -> Hosts:
    """For names that have lines of their own. A resolver would give the addresses of both."""
    taken = {name.lower() for name in names}
    return {name: to for name, to in hosts.items() if name.lower() not in taken} if taken else hosts


def rewritten(old: bytes, hosts: Hosts) -> bytes:
    lines = old.splitlines(keepends=True)
    held, vacant = defaultdict[str, list[int]](list), defaultdict[int, list[int]](list)
    for number, line in enumerate(lines):
        name = _name_on(line) if line.endswith(_END) and len(line) <= _LONGEST else None
        if name:
            held[name].append(number)
            lines[number] = _END.rjust(len(line))
        elif name is not None:
            vacant[len(line)].append(number)
    size = len(old)
    for name, addresses in hosts.items():
        places, width = held[name][: len(addresses)], len(_line("", name))
        while len(places) < len(addresses):
            if vacant[width]:
                places.append(vacant[width].pop(0))
                continue
            if size % _WIDTH or not (size == 0 or lines[-1].endswith(b"\n")):
                lines.append(b"\n".rjust(_WIDTH - size % _WIDTH))
                size += len(lines[-1])
            places.append(len(lines))
            lines.append(_END.rjust(width))
            size += width
        for number, address in zip(sorted(places), addresses, strict=True):
            lines[number] = _line(address, name)
    return b"".join(lines)


@lru_cache(_CACHED)
def _name_on(line: bytes) -> str | None:
    """Empty if the line is vacant, and None if it is not Covey's."""
    match line.decode(errors="replace").split():
        case ["#"] if len(line) % _WIDTH == 0:
            return ""
        case [_, name, "#"] if len(_line("", name)) == len(line):
            return name
        case _:
            return None


@lru_cache(_CACHED)
def _line(address: str, name: str) -> bytes:
    text = f"{address:15} {name}".encode()
    return text + b" " * (-(len(text) + len(_END)) % _WIDTH) + _END
