"""The mesh's nftables table: its sets, and the script that loads it. No I/O.

Its rules depend only on the `Layout`. Services, tasks and peers are elements of sets (see
elements.py), so a change costs the same in a table of any size.
"""

from covey.agent.network.mesh.chains import chains
from covey.agent.network.mesh.layout import TABLE, Layout

FRONTS = ("services", "ports", "published")
_PORT = "inet_proto . inet_service"
SETS = {
    # A front is a service's address, a port of one address, or a port of all the node's addresses.
    # It has a count of backends, which leads to the chain that picks one of so many. Were a front
    # itself to lead to a chain, the kernel would validate every front at each change.
    "picks": "classid : verdict",
    "services": "ipv4_addr : classid",
    "services_backends": "ipv4_addr . classid : ipv4_addr",
    "ports": f"ipv4_addr . {_PORT} : classid",
    "ports_backends": f"ipv4_addr . {_PORT} . classid : ipv4_addr . inet_service",
    "published": f"{_PORT} : classid",
    "published_backends": f"{_PORT} . classid : ipv4_addr . inet_service",
    "published_ports": _PORT,  # With or without a ready task.
    "delivered": _PORT,  # Of this node's members on the host's network.
    "taken": _PORT,  # By a program of the node, on all its addresses.
    "held": f"ipv4_addr . {_PORT}",  # The same, on one address.
    # Isolation. A task sends as its namespace and as its service, and a service owns addresses.
    "links": "ifname . ipv4_addr",
    "namespaces": "ipv4_addr : classid",
    "identities": "ipv4_addr : classid",
    "owners": "ipv4_addr : mark",
    "port_owners": f"ipv4_addr . {_PORT} : mark",
    "allowed": "classid . mark",
    "hairpins": "ipv4_addr . ipv4_addr",
    # Peers.
    "tunnel_ends": "ipv4_addr",
    "zones": "typeof ether saddr : ct zone",
    "detours": "mark : mark",  # By zone. Versions of nft differ on the byte order of `ct zone`.
    "peer_addresses": "ipv4_addr . ipv4_addr",
    # The node's other links.
    "opened": "ifname",
    "engine_bridges": "ifname",
    "other_bridges": "ifname",
}


def classid(number: int) -> str:
    """A number as `meta priority` holds it."""
    return f"{number >> 16:x}:{number & 0xFFFF:x}"


def pick_chain(counted: str) -> str:
    """For the fronts that have this `classid` as their count."""
    high, low = counted.split(":")
    count = int(high, 16) << 16 | int(low, 16)
    return (
        f"add chain ip {TABLE} pick_{count}\n"
        f"add rule ip {TABLE} pick_{count} "
        f"meta priority set numgen random mod {count} goto picked\n"
        f"add element ip {TABLE} picks {{ {counted} : goto pick_{count} }}"
    )


def ruleset(layout: Layout, dns_port: int) -> str:
    """It replaces the table's rules, and empties its sets.

    It does not delete the table, whose old rules would then refuse connections for a moment.
    """
    lines = [f"add table ip {TABLE}", f"flush table ip {TABLE}"]
    for name, types in SETS.items():
        named = f"{'map' if ':' in types else 'set'} ip {TABLE} {name}"
        declared = types if types.startswith("typeof") else f"type {types}"
        lines += [f"add {named} {{ {declared}; }}", f"flush {named}"]
    return "\n".join((*lines, f"table ip {TABLE} {{{chains(layout, dns_port)}}}"))


REMOVAL = f"add table ip {TABLE}\ndelete table ip {TABLE}\n"
