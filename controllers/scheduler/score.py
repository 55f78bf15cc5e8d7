"""Ranks the nodes that fit a task, and picks the best.

From first to last, a node is ranked by the owner's wanted tasks in each of its `spread` domains,
by those on the node itself (not under `binpack`), and by load. Nodes are read in order of load,
and only until none of the unread could beat the best so far.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence, Set
from functools import cached_property
from heapq import heappop, heappush
from itertools import islice

from covey.controllers.runtime.decision import Moment
from covey.controllers.scheduler.filters import capacity_filters
from covey.controllers.scheduler.node_index import Domain
from covey.controllers.scheduler.state import SchedulingState
from covey.controllers.scheduler.usage import NodeResources
from covey.schemas.objects.task import Placement

_FIRST_READ = 4
_FEW = 16
"""Where fewer than one node in this many is eligible, sorting those beats walking past the rest."""


Rank = tuple[float, ...]
"""Lower is better."""
Entry = tuple[Rank, str]


class SpreadTree:
    """A priority queue of nodes, in which the task count of a node's domain outweighs its own rank.

    Each domain has a heap with the best node of each domain inside it. A placement changes the rank
    of every node in its zone. In one flat heap they would all move; here one entry per level does.
    """

    def __init__(self, depth: int) -> None:
        self.counts: dict[Domain, int] = {}
        self.domains: dict[str, Domain] = {}
        self._depth = depth
        self._heaps: defaultdict[Domain, list[Entry]] = defaultdict(list)
        self._best_of: dict[Domain, Entry | None] = {}

    def count(self, domain: Domain, tasks: int) -> None:
        for level in range(self._depth):
            outer = domain[: level + 1]
            self.counts[outer] = self.counts.get(outer, 0) + tasks
        self._propagate(domain)

    def push(self, node: str, domain: Domain, rank: Rank) -> None:
        self.domains[node] = domain
        heap = self._heaps[domain]
        heappush(heap, (rank, node))
        if heap[0][1] == node:
            self._propagate(domain)

    def best(self, within: Domain = ()) -> Entry | None:
        """The best node. Its rank has the count of each of its domains put in front."""
        heap = self._heaps[within]
        if (level := len(within)) < self._depth:
            while heap and heap[0] is not self._best_of[self.domains[heap[0][1]][: level + 1]]:
                heappop(heap)
        return heap[0] if heap else None

    def pop(self, node: str) -> None:
        """Remove the node that `best` has just returned."""
        domain = self.domains[node]
        heappop(self._heaps[domain])
        self._propagate(domain)

    def _propagate(self, domain: Domain) -> None:
        """Push the new best node to each enclosing domain. `best` drops the outdated entries."""
        while domain:
            best = self.best(domain)
            tasks = self.counts.get(domain, 0)
            entry = self._best_of[domain] = best and ((tasks, *best[0]), best[1])
            domain = domain[:-1]
            if entry:
                heappush(self._heaps[domain], entry)


class Ranking:
    """The eligible nodes in order of preference, for the length of one decision."""

    def __init__(self, state: SchedulingState, eligible: Set[str]) -> None:
        rules = state.requests.rules
        self._state = state
        self._eligible = eligible
        self._filters = list(capacity_filters(state))
        self._packing = rules.strategy == "binpack"
        self._spread = rules.spread if len(eligible) > 1 else ()
        self._tree = SpreadTree(len(self._spread))
        self._unread: Iterator[NodeResources] | None = self._walk()
        self._last_read: Rank = ()
        self._floors = [0] * (len(self._spread) + 1)
        self._exact_floors: set[int] = set()
        if self._spread:
            self._count_domains()

    def fits(self, node: str) -> bool:
        return node in self._eligible and not any(check.refuses(node) for check in self._filters)

    def best(self) -> str | None:
        """The best node that fits, or None if there is none."""
        while True:
            entry = self._tree.best()
            if entry and not self.fits(entry[1]):
                self._tree.pop(entry[1])  # Free resources only shrink during a decision.
            elif self._unread is None or (entry and self._unbeatable(entry[0])):
                return entry[1] if entry else None
            else:
                self._read(self._unread)

    def place(
        self, excluded: Collection[str | None], failed_on: Sequence[str], moment: Moment
    ) -> Placement | None:
        """Reserve the best node that is not excluded. One in `failed_on` is the last resort."""
        drawn: list[str] = []
        while node := self.best():
            self._tree.pop(node)
            drawn.append(node)
            if node not in excluded and node not in failed_on:
                break
        else:
            latest_first = dict.fromkeys(reversed(failed_on))
            node = next(
                (n for n in reversed(latest_first) if n in drawn and n not in excluded), None
            )

        placement = None
        if node:
            placement = self._state.reserve(node, moment)
            self._tree.count(self._tree.domains[node], 1)
            self._exact_floors.clear()
        for name in drawn:
            self._tree.push(name, self._tree.domains[name], self._rank(self._state.free_on(name)))
        return placement

    def _rank(self, free: NodeResources) -> Rank:
        if self._packing:
            return 0, -free.load, -free.tasks
        return self._state.wanted_on(free.node), free.load, free.tasks

    def _walk(self) -> Iterator[NodeResources]:
        resources, eligible = self._state.resources, self._eligible
        few = len(eligible) * _FEW < len(self._state.nodes)
        ordered = sorted(map(resources.free_on, eligible)) if few else resources.by_load()
        cpu, memory, disk = self._state.requests.amounts
        return (
            free
            for free in (reversed(ordered) if self._packing else ordered)
            if free.cpu >= cpu and free.memory >= memory and free.disk >= disk
            if free.node in eligible
        )

    def _read(self, unread: Iterator[NodeResources]) -> None:
        """Double the number of nodes in the tree."""
        wanted = max(_FIRST_READ, len(self._tree.domains))
        batch = list(islice(unread, wanted))
        domains = self._state.node_index.domains(self._spread, [free.node for free in batch])
        for free, domain in zip(batch, domains, strict=True):
            self._last_read = self._rank(free)
            self._tree.push(free.node, domain, self._last_read)
        if len(batch) < wanted:
            self._unread = None

    def _unbeatable(self, rank: Rank) -> bool:
        """Whether no unread node can have lower counts, or the same counts and a better load."""
        for level, floor in enumerate(self._floors):
            # Counts only rise, so an old floor is still a bound. Renew it only if it is in the way.
            if rank[level] > floor and level not in self._exact_floors:
                self._floors[level] = self._lowest_count(level)
                self._exact_floors.add(level)
            if rank[level] > self._floors[level]:
                return False
        return rank[len(self._floors) :] <= self._last_read[1:]

    def _lowest_count(self, level: int) -> int:
        if level == len(self._spread):
            return self._state.fewest_wanted(self._eligible)
        counts = self._tree.counts
        # A small service leaves most domains empty, and a sample then saves listing them all.
        sample = self._state.node_index.domains(
            self._spread, list(islice(self._eligible, _FIRST_READ))
        )
        if any(domain[: level + 1] not in counts for domain in sample):
            return 0
        return min(counts.get(domain[: level + 1], 0) for domain in self._eligible_domains)

    @cached_property
    def _eligible_domains(self) -> set[Domain]:
        return set(self._state.node_index.domains(self._spread, self._eligible))

    def _count_domains(self) -> None:
        wanted = self._state.wanted_before
        if not wanted.keys() <= self._state.nodes.keys():
            wanted = {node: tasks for node, tasks in wanted.items() if node in self._state.nodes}
        totals: dict[Domain, int] = {}
        domains = self._state.node_index.domains(self._spread, wanted)
        for domain, tasks in zip(domains, wanted.values(), strict=True):
            totals[domain] = totals.get(domain, 0) + tasks
        for domain, tasks in totals.items():
            self._tree.count(domain, tasks)
