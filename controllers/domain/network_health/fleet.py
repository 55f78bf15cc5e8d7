"""What the nodes' heartbeats and the allocator say is wrong with the network."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from covey.bus.cache.view import View
from covey.controllers.domain.services.status_reasons import sentence
from covey.schemas import Node, NodeState
from covey.schemas.api.network import FIREWALL_FAULT, Cause, NetworkFinding
from covey.schemas.errors import some_of
from covey.schemas.objects.network import (
    NETWORK,
    Backend,
    NetworkConfig,
    NetworkPlan,
    NetworkPlanSpec,
    NodeNetwork,
)

Pair = tuple[str, str]
"""Two nodes, in the order of their names."""


@dataclass(frozen=True)
class Fleet:
    """A copy that shares nothing mutable with the view, so it may be kept across an `await`."""

    nodes: Mapping[str, Node]
    plan: NetworkPlanSpec
    ready: Mapping[str, NodeNetwork]
    """The ready nodes, but for those whose agents await their upgrade."""
    mesh: Mapping[str, NodeNetwork]
    """The ready nodes that are on the mesh, and have a subnet."""

    @classmethod
    def of(cls, view: View) -> Self:
        nodes, plan = dict(sorted(view.all(Node).items())), view.get(NetworkPlan, NETWORK)
        ready = {
            name: node.status.network
            for name, node in nodes.items()
            if node.status.network and node.status.state is NodeState.READY
        }
        mesh = {
            n: each for n, each in ready.items() if each.backend is Backend.MESH and each.subnet
        }
        return cls(
            nodes, plan.spec if plan else NetworkPlanSpec(config=NetworkConfig()), ready, mesh
        )

    def pairs(self, peers: Iterable[tuple[str, Iterable[str]]]) -> set[Pair]:
        """Each node with each of its given peers, if both are ready and on the mesh."""
        return {
            (min(node, peer), max(node, peer))
            for node, named in peers
            for peer in named
            if peer in self.mesh and peer != node
        }

    def unreachable(self) -> set[Pair]:
        return self.pairs((name, each.unreachable) for name, each in self.mesh.items())

    def apart_from_mesh(self, names: Iterable[str]) -> bool:
        """Whether another machine is on the mesh, or is meant to be. Agents may share a machine."""
        meant = (
            n for n, each in self.ready.items() if each.backend is Backend.MESH or each.problem
        )
        machines = {self.nodes[name].status.address for name in meant}
        return any(len(machines) > (self.nodes[name].status.address in machines) for name in names)

    def findings(
        self, chosen: Container[str], tested: Container[str] = ()
    ) -> Iterator[NetworkFinding]:
        """Those of the chosen nodes and of the ranges. Nodes that say the same share one.

        A node that was `tested` has just read its firewall, so its heartbeat's word is left out.
        """
        ready = [(name, each) for name, each in self.ready.items() if name in chosen]
        for problem, names in grouped((n, each.problem) for n, each in ready if each.problem):
            yield NetworkFinding(
                cause=Cause.OFF_MESH,
                nodes=names,
                message=f"{nodes_named(names)} cannot join the mesh: {sentence(problem)}",
                warning=not self.apart_from_mesh(names),
            )
        faults = (
            (name, fault)
            for name, each in ready
            for fault in each.faults
            if not (name in tested and fault.startswith(FIREWALL_FAULT))
        )
        for fault, names in grouped(faults):
            message = f"{nodes_named(names)}: {sentence(fault)}"
            # `covey dev` does without what it cannot have, such as a port that needs root.
            local = all(self.nodes[name].status.best_effort for name in names)
            yield NetworkFinding(
                cause=Cause.NODE_FAULT, nodes=names, message=message, warning=local
            )
        for said, names in grouped((name, w) for name, each in ready for w in each.warnings):
            message = f"{nodes_named(names)}: {sentence(said)}"
            yield NetworkFinding(cause=Cause.NODE_FAULT, nodes=names, message=message, warning=True)
        unused = not any(each.backend is Backend.MESH for each in self.ready.values())
        for problem in self.plan.problems:
            yield NetworkFinding(cause=Cause.RANGE, message=sentence(problem), warning=unused)
        if self.plan.held_back:
            yield NetworkFinding(cause=Cause.RANGE, message=self.plan.held_back, warning=True)


def grouped(said: Iterable[tuple[str, str]]) -> list[tuple[str, tuple[str, ...]]]:
    """From each node and a text, to each text and its nodes."""
    groups: dict[str, list[str]] = {}
    for name, text in said:
        groups.setdefault(text, []).append(name)
    return [(text, tuple(names)) for text, names in groups.items()]


def failing_peers(pairs: Iterable[Pair]) -> Counter[str]:
    return Counter(name for pair in pairs for name in pair)


def blame(pairs: Collection[Pair]) -> dict[str, list[str]]:
    """Files each pair under the node that has more failing peers, which is the likelier cause."""
    failing = failing_peers(pairs)
    blamed: dict[str, list[str]] = {}
    for pair in sorted(pairs):
        node, peer = sorted(pair, key=lambda name: -failing[name])
        blamed.setdefault(node, []).append(peer)
    return blamed


def nodes_named(names: Collection[str]) -> str:
    return f"Node{'s' * (len(names) > 1)} {some_names(names)}"


def some_names(names: Collection[str], most: int = 5) -> str:
    return some_of(sorted(names), most)
