"""A node's copy of the network's table. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from covey.schemas.network import Member, Peer, ServiceRecord, TableChange
from covey.schemas.objects.network import NetworkConfig

T = TypeVar("T")


@dataclass(slots=True)
class Changed:
    """Which entries differ, so that the cost of a change does not grow with the table."""

    config: bool = False
    peers: set[str] = field(default_factory=set[str])
    services: set[str] = field(default_factory=set[str])
    """Those whose record changed, or any of whose members."""

    def __bool__(self) -> bool:
        return bool(self.config or self.peers or self.services)


class Table:
    def __init__(self) -> None:
        self.known = False
        """Until the node has had a table, an empty one says nothing."""
        self.config: NetworkConfig | None = None
        """None until the allocator has run."""
        self.peers: dict[str, Peer] = {}
        self.services: dict[str, ServiceRecord] = {}
        self.members: dict[str, Member] = {}
        self.joined: dict[str, set[str]] = {}
        """By shared network, the keys of the services on it."""
        self._by_service: dict[str, dict[str, Member]] = {}

    def members_of(self, service: str) -> Mapping[str, Member]:
        return self._by_service.get(service, {})

    def apply(self, change: TableChange, changed: Changed) -> None:
        """Take the change, and add what differs to `changed`."""
        self.known = True
        if change.config and change.config != self.config:
            self.config, changed.config = change.config, True
        changed.peers.update(_merge(self.peers, change.peers, change.whole))
        for key, record in _merge(self.services, change.services, change.whole).items():
            changed.services.add(key)
            self._rejoin(key, record, self.services.get(key))
        for key, old in _merge(self.members, change.members, change.whole).items():
            if old:
                changed.services.add(old.service)
                del self._by_service[old.service][key]
                if not self._by_service[old.service]:
                    del self._by_service[old.service]
            if new := self.members.get(key):
                changed.services.add(new.service)
                self._by_service.setdefault(new.service, {})[key] = new

    def _rejoin(self, key: str, old: ServiceRecord | None, new: ServiceRecord | None) -> None:
        for network in set(old.networks) if old else ():
            self.joined[network].remove(key)
            if not self.joined[network]:
                del self.joined[network]
        for network in new.networks if new else ():
            self.joined.setdefault(network, set()).add(key)

    def whole(self) -> TableChange:
        return TableChange(
            config=self.config,
            peers={**self.peers},
            services={**self.services},
            members={**self.members},
            whole=True,
        )


def _merge(held: dict[str, T], given: Mapping[str, T | None], whole: bool) -> dict[str, T | None]:
    """Returns the earlier value of each entry that changed."""
    entries = {**dict.fromkeys(held), **given} if whole else given
    earlier = {key: held.get(key) for key, new in entries.items() if held.get(key) != new}
    for key in earlier:
        if (new := entries[key]) is None:
            del held[key]
        else:
            held[key] = new
    return earlier
