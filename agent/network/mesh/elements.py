"""What each service, task and peer puts in the table's sets. No I/O.

Only addresses and ports that have been checked reach an element. Names become numbers.

Some sets are notes for the agent, and are not in the table. `ready` has each front's ready targets,
`claimed` has the ports that the mesh takes on the node, and `bound` those that tasks bind there.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from covey.agent.network.base import Attachment
from covey.agent.network.mesh.layout import (
    Layout,
    Remote,
    detour_mark,
    hardware_address,
    is_in,
    task_link,
)
from covey.agent.network.mesh.ledger import Elements
from covey.agent.network.mesh.ruleset import classid
from covey.schemas.network import Member, ServiceRecord, number_of
from covey.schemas.objects.network import Backend

_PORT = re.compile(r"([1-9][0-9]{0,4})/(tcp|udp)")


class Numbers(dict[str, int]):
    """A number for each service and each `NAMESPACE/*`. Unlike a hash's, no two are the same."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self) + 1
        return self[name]


def port_key(port: str) -> str | None:
    """`80/tcp` as the table has it. None if it is not a port."""
    match = _PORT.fullmatch(port)
    return f"{match[2]} . {match[1]}" if match and int(match[1]) < 65536 else None


def _front(name: str, key: str, targets: Sequence[str], ready: Sequence[str] = ()) -> Elements:
    """New connections go to `targets`. A flow may also stay with any other that is `ready`."""
    if not targets:
        return {}
    picks = {(f"{name}_backends", f"{key} . {classid(n)}"): to for n, to in enumerate(targets)}
    return picks | {
        (name, key): classid(len(targets)),
        ("ready", key): ",".join(ready or targets),
    }


def _delivered(layout: Layout, port: str, delivery: str) -> Elements:
    """Leads a port of the gateway to the task that has it on this node's own network."""
    front = _front("ports", f"{layout.gateway} . {port}", [f"{delivery} . {port[6:]}"])
    return {("delivered", port): ""} | front


def service_elements(
    layout: Layout,
    numbers: Numbers,
    key: str,
    record: ServiceRecord,
    members: Iterable[Member],
    delivery: str,
) -> Elements:
    """`delivery` is where this node's tasks on the host's network are reached."""
    own = str(numbers[key])
    found: Elements = {
        ("allowed", f"{classid(numbers[sender])} . {own}"): ""
        for sender in (key, *record.allow_from)
    }
    containers: list[str] = []
    on_hosts: dict[str, list[str]] = {}
    published: dict[str, list[tuple[bool, str]]] = {port: [] for port in record.published}
    for member in members:
        if member.backend is not Backend.MESH or not is_in(member.address, layout.tasks):
            continue
        address = delivery if member.address == layout.gateway else member.address
        if member.ports is None:
            found["owners", member.address] = own
            containers += [address] * member.ready
        for port in filter(None, map(port_key, member.ports or ())):
            found["port_owners", f"{member.address} . {port}"] = own
            on_hosts.setdefault(port, []).extend([f"{address} . {port[6:]}"] * member.ready)
            if member.address == layout.gateway:
                found |= _delivered(layout, port, delivery)
        for port, number in member.published.items():
            if member.ready and port in published and 0 < number < 65536:
                local = is_in(member.address, layout.subnet)
                published[port].append((local, f"{address} . {number:d}"))
                # Its own number may be a dynamic one, which no caller knows.
                if member.ports and port not in member.ports and (known := port_key(port)):
                    on_hosts.setdefault(known, []).append(f"{address} . {number:d}")
    if record.address and is_in(record.address, layout.services):
        found["owners", record.address] = own
        found |= _front("services", record.address, containers)
        for port, targets in on_hosts.items():
            others = [f"{address} . {port[6:]}" for address in containers]
            found |= _front("ports", f"{record.address} . {port}", targets + others)
    for name, ready in published.items():
        if port := port_key(name):
            every = [target for _, target in ready]
            near = [target for local, target in ready if local]
            found |= {("published_ports", port): "", ("claimed", port): key}
            found |= _front("published", port, near or every, every)
    return found


def shared_elements(numbers: Numbers, client: str, servers: Iterable[str]) -> Elements:
    """Lets a service or a job with a task on this node connect to those on its shared networks."""
    sender = classid(numbers[client])
    return {("allowed", f"{sender} . {numbers[server]}"): "" for server in servers}


def has_link(layout: Layout, attachment: Attachment) -> bool:
    address = attachment.address
    return bool(address and address != layout.gateway and is_in(address, layout.subnet))


def attachment_elements(
    layout: Layout, numbers: Numbers, attachment: Attachment, delivery: str
) -> Elements:
    found: Elements = {}
    ports = [(p, key) for p in attachment.ports if (key := port_key(f"{p.host}/{p.protocol}"))]
    if attachment.host_network:
        service = None if attachment.client_only else attachment.service
        for _, key in ports:
            # Even before it listens, so that another node's task never answers its health check.
            found |= {("taken", key): "", ("bound", key): service or ""}
            if service:  # A client's node may have the task in its table before this node does.
                found |= _delivered(layout, key, delivery)
    if not (address := attachment.address) or not has_link(layout, attachment):
        return found
    found["links", f'"{task_link(address)}" . {address}'] = ""
    found["hairpins", f"{address} . {address}"] = ""
    found["namespaces", address] = classid(numbers[f"{attachment.namespace}/*"])
    if attachment.service:
        found["identities", address] = classid(numbers[attachment.service])
    for port, key in ports:
        if is_in(port.address, layout.tasks) or is_in(port.address, layout.services):
            continue  # It would take another service's connections.
        if (number := number_of(port.address)) is not None and 0 < port.container < 65536:
            front = ("ports", f"{port.address} . {key}") if number else ("published", key)
            found |= {("claimed", key): ""} | _front(*front, [f"{address} . {port.container:d}"])
    return found


def peer_elements(layout: Layout, remotes: Iterable[Remote]) -> Elements:
    found: Elements = {}
    for remote in remotes:
        found["zones", hardware_address(remote.gateway)] = str(remote.zone)
        found["detours", str(remote.zone)] = str(detour_mark(remote.zone))
        if end := remote.tunnel_end(layout):
            found["tunnel_ends", end] = ""
        if remote.address and number_of(remote.address):
            found["peer_addresses", f"{remote.address} . {remote.gateway}"] = ""
    return found


def link_elements(sets: Mapping[str, Iterable[str]]) -> Elements:
    return {(name, f'"{link}"'): "" for name, links in sets.items() for link in links}
