"""The nodes as one decision sees them: the view, plus the tasks that it has placed so far."""

from collections.abc import Mapping, Set
from itertools import repeat

from covey.bus.cache.view import View
from covey.controllers.runtime.decision import Moment
from covey.controllers.scheduler.node_index import NodeIndex
from covey.controllers.scheduler.ports import HeldPorts, PortPlan, PublishedPorts
from covey.controllers.scheduler.usage import NodeResources, ReplicaCounts, Requests, ResourceIndex
from covey.schemas import Node
from covey.schemas.objects.task import Placement


class SchedulingState:
    """Every task that it places has the same owner and the same requests."""

    def __init__(self, view: View, owner: str, requests: Requests, pinned_to: str | None) -> None:
        self.requests = requests
        self.pinned_to = pinned_to
        self.nodes = view.all(Node)
        self.node_index = view.index(NodeIndex)
        self.resources = view.index(ResourceIndex)
        self.ports = PortPlan(view.index(HeldPorts), view.index(PublishedPorts), requests.ports)
        replicas, pairs = view.index(ReplicaCounts), self.resources.staged_pairs
        self.wanted_before = _less(replicas.wanted.get(owner, {}), pairs.outgoing.get(owner))
        self._unfinished_before = _less(
            replicas.unfinished.get(owner, {}), pairs.colocated.get(owner)
        )
        self.placed: dict[str, int] = {}
        self._free: dict[str, NodeResources] = {}

    def free_on(self, node: str) -> NodeResources:
        return self._free.get(node) or self.resources.free_on(node)

    def free_by_node(self) -> Mapping[str, NodeResources]:
        before = self.resources.by_node()
        return {**before, **self._free} if self._free else before

    def wanted_on(self, node: str) -> int:
        return self.wanted_before.get(node, 0) + self.placed.get(node, 0)

    def fewest_wanted(self, nodes: Set[str]) -> int:
        if len(self.wanted_before) + len(self.placed) < len(nodes):
            return 0
        wanted = self.wanted_before | {node: self.wanted_on(node) for node in self.placed}
        return min(map(wanted.get, nodes, repeat(0)))

    def unfinished_on(self, node: str) -> int:
        return self._unfinished_before.get(node, 0) + self.placed.get(node, 0)

    def containers_on(self, node: str) -> int:
        """Those with a network of their own, for a decision that places more of them."""
        return self.resources.by_network.get("bridge", {}).get(node, 0) + self.placed.get(node, 0)

    def reserve(self, node: str, moment: Moment) -> Placement:
        """Set aside what one task needs, on a node that has passed the filters."""
        requests = self.requests
        placed = self.placed[node] = self.placed.get(node, 0) + 1
        self._free[node] = self.resources.free_on(node, placed, requests.amounts)
        return Placement(
            node=node,
            ports=self.ports.take(node, moment.random),
            udp=tuple(name for name, port in requests.ports.items() if port.protocol == "udp"),
            addresses={name: p.address for name, p in requests.ports.items() if p.address} or None,
            network=requests.network,
            cpu=requests.amounts.cpu / 1000,
            memory=requests.amounts.memory,
            disk=requests.amounts.disk,
            at=moment.now,
        )


def _less(counts: dict[str, int], deducted: dict[str, int] | None) -> dict[str, int]:
    if not deducted:
        return counts
    return counts | {node: counts.get(node, 0) - count for node, count in deducted.items()}
