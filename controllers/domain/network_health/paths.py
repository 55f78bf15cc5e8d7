"""Why pairs of nodes fail, from tests of the path between them in each direction."""

from collections.abc import Collection, Iterator, Mapping, Set

from covey.controllers.domain.network_health.fleet import (
    Fleet,
    Pair,
    blame,
    failing_peers,
    grouped,
    some_names,
)
from covey.schemas.api.network import MOST_PEERS_NAMED, Cause, NetworkFinding, NodeCheck

_LEAST_MTU = 1280
_WRONG_ADDRESS = {
    "unresolved": "does not resolve",
    "loopback": "is loopback",
    "no-route": "has no route",
}


def paths_to_try(pairs: Set[Pair]) -> dict[str, list[str]]:
    """By node, the few failing peers to test it with. A sample is enough to find a cause."""
    peers: dict[str, list[str]] = {}
    for first, second in sorted(pairs):
        loads = [len(peers.get(name, ())) for name in (first, second)]
        if min(loads) < 2 and max(loads) < 4:
            peers.setdefault(first, []).append(second)
            peers.setdefault(second, []).append(first)
    return peers


def explain_pairs(
    fleet: Fleet,
    silent: Set[Pair],
    small_only: Set[Pair],
    tried_with: Mapping[str, Collection[str]],
    paths: Mapping[str, NodeCheck],
) -> list[NetworkFinding]:
    """`tried_with` is from `paths_to_try`, and `paths` has those nodes' answers."""
    failing = silent | small_only
    tried = [
        (sender, receiver)
        for sender, peers in tried_with.items()
        for receiver in peers
        if sender in paths and receiver in paths
    ]
    lost = [(s, r) for s, r in tried if _pair(s, r) in silent and s not in paths[r].heard]
    misaddressed = [(s, r) for s, r in lost if paths[s].unsent.get(r) in _WRONG_ADDRESS]
    found = [
        *_addresses(fleet, misaddressed, paths),
        *_blocked(fleet, [path for path in lost if path not in misaddressed], failing, paths),
    ]
    explained = {_pair(*path) for path in lost}
    blamed = {name for finding in found for name in finding.nodes}
    sampled = {_pair(*path) for path in tried}
    rest = {p for p in silent - explained if p in sampled or blamed.isdisjoint(p)}
    sizes = [paths[r].heard.get(s) for s, r in tried if _pair(s, r) in small_only]
    return [*found, *_mtu(small_only, min(filter(None, sizes), default=None)), *_tunnel(rest)]


def _pair(one: str, other: str) -> Pair:
    return min(one, other), max(one, other)


def _addresses(
    fleet: Fleet, failed: list[tuple[str, str]], paths: Mapping[str, NodeCheck]
) -> Iterator[NetworkFinding]:
    for reason, problem in _WRONG_ADDRESS.items():
        if tried := [(s, r) for s, r in failed if paths[s].unsent[r] == reason]:
            senders, names = {s for s, _ in tried}, sorted({r for _, r in tried})
            yield NetworkFinding(
                cause=Cause.ADDRESS,
                nodes=tuple(names),
                message=f"{_addressed(fleet, names)} cannot be reached from "
                f"{some_names(senders)}: the address {problem}.",
                cure="Start the agent with --address and an address that every other node can "
                "reach, or repair the names and routes of those that cannot.",
            )


def _blocked(
    fleet: Fleet, lost: list[tuple[str, str]], failing: Set[Pair], paths: Mapping[str, NodeCheck]
) -> Iterator[NetworkFinding]:
    counts, most = failing_peers(failing), min(len(fleet.mesh) - 1, MOST_PEERS_NAMED)
    ways: dict[str, set[str]] = {}
    peers: dict[str, set[str]] = {}
    for sender, receiver in lost:
        # A receiver that other nodes do reach has its port open.
        leaving = receiver in paths[sender].unsent or counts[receiver] < min(most, counts[sender])
        node, peer = (sender, receiver) if leaving else (receiver, sender)
        ways.setdefault(node, set()).add("out of" if leaving else "into")
        peers.setdefault(node, set()).add(peer)
    port = fleet.plan.config.port
    for way, names in grouped((n, " and ".join(sorted(each))) for n, each in sorted(ways.items())):
        others = some_names({peer for name in names for peer in peers[name]})
        yield NetworkFinding(
            cause=Cause.PORT_BLOCKED,
            nodes=names,
            message=f"UDP port {port} is blocked {way} {_addressed(fleet, names)}, "
            f"as tested with {others}.",
            cure=f"Allow UDP port {port} between all nodes, in their firewalls and in any security "
            "group. If it is allowed, check that the address is the node's.",
        )


def _mtu(pairs: Set[Pair], largest: int | None) -> Iterator[NetworkFinding]:
    if not pairs:
        return
    message = f"Small packets pass {_between(pairs)}, but full-size ones are lost."
    cure = "Set COVEY_NETWORK_MTU to the MTU of the path between them, and restart their agents."
    names = sorted(blame(pairs))
    if largest:
        message += f" The largest packet that the path carries is {largest} bytes."
        cure = f"Set COVEY_NETWORK_MTU={largest} on {some_names(names)}, and restart the agent."
    if largest and largest < _LEAST_MTU:
        cure = f"Raise the path's MTU. The mesh needs at least {_LEAST_MTU} bytes."
    yield NetworkFinding(cause=Cause.MTU, nodes=tuple(names), message=message, cure=cure)


def _tunnel(pairs: Set[Pair]) -> Iterator[NetworkFinding]:
    if pairs:
        yield NetworkFinding(
            cause=Cause.TUNNEL,
            nodes=tuple(sorted(blame(pairs))),
            message=f"No ping passes through the mesh {_between(pairs)}, "
            "and no blocked port was found.",
            cure="A tunnel can take 5 s to come up, so check again. If it still fails, deal with "
            "any other finding for these nodes, and then read their agents' logs.",
        )


def _between(pairs: Set[Pair]) -> str:
    blamed = blame(pairs)
    peers = {peer for each in blamed.values() for peer in each}
    if peers & blamed.keys():
        return f"between some of {some_names(peers | blamed.keys())}"
    return f"between {some_names(blamed)} and {some_names(peers)}"


def _addressed(fleet: Fleet, names: Collection[str]) -> str:
    return some_names([f"{name} ({fleet.nodes[name].status.address})" for name in names], most=3)
