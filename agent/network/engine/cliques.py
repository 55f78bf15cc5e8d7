"""Covers a graph's edges with few cliques. No I/O."""

from collections.abc import Mapping, Set


def cover(neighbours: Mapping[str, Set[str]]) -> dict[tuple[str, str], frozenset[str]]:
    """The clique of each edge, in both directions. Equal graphs give equal results.

    It is greedy. A vertex joins a clique only for an edge that has none yet, so there are never
    more cliques than edges, and no vertex is in more cliques than it has neighbours.
    """
    cliques: dict[tuple[str, str], frozenset[str]] = {}
    uncovered = {vertex: set(others) for vertex, others in neighbours.items()}

    def order(vertex: str) -> tuple[int, str]:
        # One with few neighbours is likely to be in a single clique, and so leads to all of it.
        return len(neighbours[vertex]), vertex

    for first in sorted(neighbours, key=order):
        while uncovered[first]:
            members = {first}
            for other in sorted(neighbours[first], key=order):
                if members <= neighbours[other] and members & uncovered[other]:
                    members.add(other)
            clique = frozenset(members)
            for member in clique:
                cliques |= {(member, other): clique for other in uncovered[member] & clique}
                uncovered[member] -= clique
    return cliques
