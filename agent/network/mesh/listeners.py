"""Keeps the mesh from taking a port on which one of the node's own programs listens."""

from collections.abc import Iterable, Iterator

from covey.agent.network.mesh import programs
from covey.agent.network.mesh.elements import port_key
from covey.agent.network.mesh.ledger import Elements, Ledger
from covey.schemas.network import number_of

Listening = tuple[str | None, str]
"""An IPv4 address, or None for all, and a port such as `80/tcp`."""


async def read_listeners() -> list[Listening]:
    return list(parse_listeners(await programs.run("ss", "-Hlntu")))


def parse_listeners(printed: str) -> Iterator[Listening]:
    """ss writes `*` for IPv4 and IPv6 together, and `[::]` for IPv6 alone."""
    for fields in map(str.split, printed.splitlines()):
        if len(fields) > 4:
            host, _, number = fields[4].rpartition(":")
            host = host.partition("%")[0].strip("[]").removeprefix("::ffff:")
            if host in ("*", "0.0.0.0"):
                yield None, f"{number}/{fields[0]}"
            elif number_of(host):
                yield host, f"{number}/{fields[0]}"


def held_ports(listeners: Iterable[Listening], ledger: Ledger) -> tuple[Elements, list[str]]:
    """The elements that leave those ports to their programs, and the faults to report."""
    elements: Elements = {}
    clashes: set[str] = set()
    for address, port in listeners:
        if not (key := port_key(port)) or (service := ledger.get("claimed", key)) is None:
            continue
        elements[("held", f"{address} . {key}") if address else ("taken", key)] = ""
        if service and ledger.get("bound", key) == service:
            continue  # It is the service's own task.
        everywhere = key in ledger.keys("published_ports") or key in ledger.keys("published")
        if (
            not address
            or f"{address} . {key}" in ledger.keys("ports")
            or (everywhere and not address.startswith("127."))
        ):
            clashes.add(port)
    return elements, [
        f"A program on the node listens on {port}, so that port does not lead to a task here. "
        "Stop the program, or choose another port."
        for port in sorted(clashes)
    ]
