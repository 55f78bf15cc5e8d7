"""Tables that drop what is empty, so that undoing a change leaves no trace in an index."""

from collections.abc import Hashable
from typing import TypeVar

G = TypeVar("G", bound=Hashable)
K = TypeVar("K", bound=Hashable)


def count_in(groups: dict[G, dict[K, int]], group: G, key: K, step: int) -> None:
    counts = groups.get(group)
    if counts is None:
        groups[group] = {key: step}
    elif total := counts.get(key, 0) + step:
        counts[key] = total
    elif len(counts) > 1:
        del counts[key]
    else:
        del groups[group]


def enrol(groups: dict[G, set[K]], group: G, member: K, step: int) -> None:
    """Add the member for a positive step, and remove it for a negative one."""
    if step > 0:
        groups.setdefault(group, set()).add(member)
    elif members := groups.get(group):
        members.discard(member)
        if not members:
            del groups[group]
