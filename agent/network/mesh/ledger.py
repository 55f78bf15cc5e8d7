"""The elements that the table's sets are to have, and how they have changed. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, KeysView
from typing import NamedTuple

from covey.agent.network.mesh.layout import TABLE
from covey.agent.network.mesh.ruleset import SETS

Elements = dict[tuple[str, str], str]
"""By set and key, the value. It is empty unless the set is a map."""


class Change(NamedTuple):
    set: str
    key: str
    old: str | None
    new: str | None


class Ledger:
    """Each owner states its own elements. Of two that have the same key, the lower name wins."""

    def __init__(self) -> None:
        self._stated: dict[str, Elements] = {}
        self._owners: defaultdict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
        self._before: dict[tuple[str, str], str | None] = {}

    def get(self, name: str, key: str) -> str | None:
        owners = self._owners[name].get(key)
        return self._stated[owners[0]][name, key] if owners else None

    def keys(self, name: str) -> KeysView[str]:
        return self._owners[name].keys()

    def state(self, owner: str, elements: Elements) -> None:
        earlier = self._stated.get(owner, {})
        differing = {element for element, _ in earlier.items() ^ elements.items()}
        for element in differing:
            self._before.setdefault(element, self.get(*element))
        self._stated[owner] = elements
        for name, key in differing:
            held = self._owners[name]
            others = [other for other in held.pop(key, ()) if other != owner]
            if owners := sorted([*others, owner]) if (name, key) in elements else others:
                held[key] = tuple(owners)
        if not elements:
            del self._stated[owner]

    def take_changes(self) -> list[Change]:
        before, self._before = self._before, {}
        every = (Change(*element, old, self.get(*element)) for element, old in before.items())
        return [change for change in every if change.old != change.new]

    def whole(self) -> list[Change]:
        return [
            Change(name, key, None, self.get(name, key)) for name in SETS for key in self.keys(name)
        ]


def statements(changes: Iterable[Change]) -> Iterator[str]:
    """For nft. Sets that the table does not have are only notes, and are left out."""
    deleted: defaultdict[str, list[str]] = defaultdict(list)
    added: defaultdict[str, list[str]] = defaultdict(list)
    for name, key, old, new in changes:
        if name in SETS and old is not None:
            deleted[name].append(key)
        if name in SETS and new is not None:
            added[name].append(f"{key} : {new}" if new else key)
    for verb, sets in (("delete", deleted), ("add", added)):
        for name, elements in sets.items():
            yield f"{verb} element ip {TABLE} {name} {{ {', '.join(elements)} }}"
