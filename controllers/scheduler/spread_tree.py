"""A priority queue of nodes, in which the count of a node's domain outweighs its own rank."""

from collections import defaultdict
from heapq import heappop, heappush

from covey.controllers.scheduler.node_index import Domain

Rank = tuple[float, ...]
"""Lower is better."""
Entry = tuple[Rank, str]


class SpreadTree:
    """A heap for each domain, holding the best node of each domain inside it.

    A placement changes the rank of every node in its zone. In one flat heap they would all have
    to move; here one entry moves on each level.
    """

    def __init__(self, depth: int) -> None:
        self.counts: dict[Domain, int] = {}
        self.domains: dict[str, Domain] = {}
        self._depth = depth
        self._heaps: defaultdict[Domain, list[Entry]] = defaultdict(list)
        self._offers: dict[Domain, Entry | None] = {}

    def count(self, domain: Domain, tasks: int) -> None:
        for level in range(self._depth):
            outer = domain[: level + 1]
            self.counts[outer] = self.counts.get(outer, 0) + tasks
        self._offer(domain)

    def push(self, node: str, domain: Domain, rank: Rank) -> None:
        self.domains[node] = domain
        heap = self._heaps[domain]
        heappush(heap, (rank, node))
        if heap[0][1] == node:
            self._offer(domain)

    def best(self, within: Domain = ()) -> Entry | None:
        """The best node. Its rank has the count of each of its domains put in front."""
        heap = self._heaps[within]
        if (level := len(within)) < self._depth:
            while heap and heap[0] is not self._offers[self.domains[heap[0][1]][: level + 1]]:
                heappop(heap)
        return heap[0] if heap else None

    def pop(self, node: str) -> None:
        """Remove the node that `best` has just returned."""
        domain = self.domains[node]
        heappop(self._heaps[domain])
        self._offer(domain)

    def _offer(self, domain: Domain) -> None:
        """Tell each enclosing domain of the new best. Earlier offers lapse where they lie."""
        while domain:
            best = self.best(domain)
            offer = self._offers[domain] = best and (
                (self.counts.get(domain, 0), *best[0]),
                best[1],
            )
            domain = domain[:-1]
            if offer:
                heappush(self._heaps[domain], offer)
