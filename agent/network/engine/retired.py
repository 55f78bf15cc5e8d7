"""What an agent remembers of the groups' networks that its table no longer needs. No I/O.

A group that gains or loses a service gets a new network. The old one still carries connections, and
programs may have kept its addresses.
"""

from collections.abc import Set
from typing import NamedTuple

from covey.agent.network.engine.snapshot import Snapshot
from covey.agent.network.engine.topology import Party, Segment, Topology, is_group


class _Group(NamedTuple):
    holders: Set[str]
    """The containers that were on it when it was retired. Later ones were given other addresses."""
    deleted: set[str]
    """Its services that have had neither a record nor a container since then."""


class RetiredGroups:
    def __init__(self) -> None:
        self._groups: dict[Segment, _Group] = {}

    def update(self, topology: Topology, seen: Snapshot) -> None:
        self._groups = {
            segment: self._groups.get(segment) or _Group(set(network.addresses), set())
            for segment, network in seen.networks.items()
            if is_group(segment) and not topology.is_needed(segment)
        }
        alive = {container.party.service for container in seen.containers.values()}
        for segment, group in self._groups.items():
            group.deleted.update(topology.without_record(segment) - alive)

    def inherited(self, party: Party, topology: Topology, seen: Snapshot) -> list[Segment]:
        """Those that a new task joins, to have the addresses of the task that it replaces."""
        return [
            segment
            for segment, group in self._groups.items()
            if party.service in segment - topology.without_record(segment)
            and seen.networks[segment].addresses.keys() & group.holders
            and topology.may_stay(party, segment, seen.parties_on(segment))
        ]

    def unwanted(
        self, party: Party, container: str, topology: Topology, seen: Snapshot
    ) -> list[Segment]:
        """The networks of any kind that the container must leave."""
        return [
            segment
            for segment in seen.segments_of(container)
            if segment not in topology.segments(party)
            and not topology.may_stay(
                party, segment, seen.parties_on(segment), self._deleted(segment)
            )
        ]

    def _deleted(self, segment: Segment) -> Set[str]:
        return self._groups[segment].deleted if segment in self._groups else set()
