"""Deletes the conntrack entries that would pin a flow to a task that has gone, or to no task."""

import asyncio
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from covey.agent.network.mesh import programs
from covey.agent.network.mesh.layout import Layout, is_in
from covey.agent.network.mesh.ledger import Change, Ledger

_ENTRY = re.compile(
    r"^(\w+) +\d+ +\d+ +(?:([A-Z_2]+) )?src=(\S+) dst=(\S+) (?:sport=\d+ dport=(\d+))?"
    r".*? src=(\S+) dst=\S+ (?:sport=(\d+))?",
    re.MULTILINE,
)


class Flow(NamedTuple):
    protocol: str
    state: str
    client: str
    dialled: str
    dialled_port: str
    backend: str
    backend_port: str


def parse_flows(printed: str) -> set[Flow]:
    """Those that differ only in the client's port are one. Closed connections pin nothing."""
    entries = {match.groups("") for match in _ENTRY.finditer(printed)}
    return {Flow(*entry) for entry in entries if entry[1] not in ("TIME_WAIT", "CLOSE")}


def may_strand(changes: Iterable[Change]) -> bool:
    """Whether entries can be stale after these changes."""
    for name, _, old, new in changes:
        if name == "ready" and old and not set(old.split(",")) <= set((new or "").split(",")):
            return True
        if name in ("published", "ports") and old is None:
            return True
        if name in ("owners", "port_owners", "namespaces", "taken", "held") and new is None:
            return True
    return False


def stale(flow: Flow, layout: Layout, ledger: Ledger, local: Collection[str]) -> str | None:
    """If the flow must go, the arguments of `conntrack -D`. `local` has the node's addresses."""
    backend = flow.backend
    if flow.dialled == layout.gateway and flow.dialled_port == "53" and backend == layout.gateway:
        return None
    for side, address in (("--reply-src", backend), ("--orig-src", flow.client)):
        ours = address != layout.gateway and is_in(address, layout.subnet)
        if ours and address not in ledger.keys("namespaces"):
            return f"{side} {address}"
    translated = (backend, flow.backend_port) != (flow.dialled, flow.dialled_port)
    served = f"{flow.protocol} . {flow.backend_port}"
    dial = f"-p {flow.protocol} --orig-dst {flow.dialled} --reply-src {backend}"
    if flow.dialled_port:
        dial += f" --orig-port-dst {flow.dialled_port} --reply-port-src {flow.backend_port}"
    # An entry must not lead to the next task that has the address, which may allow other clients.
    owner = ledger.get("owners", backend) or ledger.get("port_owners", f"{backend} . {served}")
    remote = is_in(backend, layout.tasks) and not is_in(backend, layout.subnet)
    if remote and not owner and (translated or flow.client in ledger.keys("namespaces")):
        return dial
    if owner and ledger.get("owners", flow.dialled) not in (None, owner):
        return dial
    # An open connection stays with a task that is no longer ready, which may be finishing its work.
    if flow.protocol not in ("tcp", "udp") or flow.state not in ("", "SYN_SENT"):
        return None
    fronts = _fronts(flow, layout, ledger, local)
    ready = {to for front in fronts for to in (ledger.get("ready", front) or "").split(",") if to}
    if backend in ready or f"{backend} . {flow.backend_port}" in ready:
        return None
    by_mesh = is_in(backend, layout.tasks) or (
        backend in local and served in ledger.keys("delivered")
    )
    if ready or is_in(flow.dialled, layout.services) or (translated and by_mesh):
        return f"{dial} --state {flow.state}" if flow.state else dial
    return None


def _fronts(flow: Flow, layout: Layout, ledger: Ledger, local: Collection[str]) -> list[str]:
    """The keys under which the table may translate it."""
    port = f"{flow.protocol} . {flow.dialled_port}"
    exact = f"{flow.dialled} . {port}"
    if is_in(flow.dialled, layout.services) or is_in(flow.dialled, layout.tasks):
        return [exact, flow.dialled]
    if port in ledger.keys("taken") or exact in ledger.keys("held"):
        return []
    return [exact, port] if flow.dialled in local or flow.dialled.startswith("127.") else []


async def read_flows() -> set[Flow]:
    printed = await programs.run("conntrack", "-L", "-f", "ipv4")
    return await asyncio.to_thread(parse_flows, printed)


async def delete(filters: Iterable[str]) -> None:
    for arguments in filters:
        # It exits with 1 if the entries have gone by themselves.
        await programs.run("conntrack", "-D", *arguments.split(), check=False)
