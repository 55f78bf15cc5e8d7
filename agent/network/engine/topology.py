"""Which of the Engine's networks each task joins. No I/O.

Containers on one network reach each other both ways. So two tasks share a network exactly when at
least one of them accepts the other.
"""

import hashlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from covey.agent.network.base import Attachment
from covey.schemas.network import ServiceRecord


class Party(NamedTuple):
    """What a task connects as."""

    namespace: str
    service: str | None
    """The service's key."""

    @classmethod
    def of(cls, key: str) -> "Party":
        return cls(key.partition("/")[0], key)

    @classmethod
    def of_task(cls, task: Attachment) -> "Party":
        return cls(task.namespace, task.service)

    @property
    def everyone(self) -> str:
        return f"{self.namespace}/*"


Segment = frozenset[str]
"""A network, as who belongs on it. An entry is a service's key, or `NAMESPACE/*` for those of a
namespace's services that accept the whole of it."""


class Topology:
    def __init__(self, services: Mapping[str, ServiceRecord]) -> None:
        self._services = services
        self._segments: dict[Party, list[Segment]] = {}

    def accepts(self, server: Party, client: Party) -> bool:
        if server.service and (record := self._services.get(server.service)):
            return record.accepts(server.service, *client)
        return server.namespace == client.namespace

    def home(self, party: Party) -> Segment:
        """The network that gives the task its way out, and its ports on the node."""
        return frozenset({self._entry(party), party.everyone})

    def link(self, one: Party, other: Party) -> Segment | None:
        """The network on which the two meet, if either accepts the other."""
        if one == other:
            return self.home(one)
        for server, client in sorted([(one, other), (other, one)], key=str):
            if self._is_open(client) and self.accepts(server, Party(client.namespace, None)):
                if server.namespace == client.namespace:
                    return self.home(server)
                return frozenset({server.service or "", client.everyone})
        if not self._related(one, other):
            return None
        if one.namespace == other.namespace and self._is_open(one) != self._is_open(other):
            return self.home(other if self._is_open(one) else one)
        return frozenset({one.service or "", other.service or ""})

    def segments(self, party: Party) -> list[Segment]:
        """The networks that the task must be on, its home first."""
        if party not in self._segments:
            # Tasks that have no service are in no table, so each namespace stands for its own.
            others = [*self._parties(), *self._guests(party)]
            links = filter(None, (self.link(party, other) for other in others))
            self._segments[party] = list(dict.fromkeys([self.home(party), *links]))
        return self._segments[party]

    def may_stay(self, party: Party, segment: Segment, present: Iterable[Party]) -> bool:
        """Whether a task may keep a network that it no longer needs, and so its connections."""
        if any(not entry.endswith("/*") and entry not in self._services for entry in segment):
            return False
        nameless = [Party(entry[:-2], None) for entry in segment if entry.endswith("/*")]
        others = [*self._belonging(segment), *nameless, *present]
        return all(self._related(party, other) for other in others)

    def is_needed(self, segment: Segment) -> bool:
        return any(segment in self.segments(party) for party in self._belonging(segment))

    def _parties(self) -> list[Party]:
        return [Party.of(key) for key in self._services]

    def _guests(self, party: Party) -> list[Party]:
        record = self._services.get(party.service or "")
        entries = record.allow_from if record else ()
        return [Party(entry[:-2], None) for entry in entries if entry.endswith("/*")]

    def _belonging(self, segment: Segment) -> list[Party]:
        return [p for p in self._parties() if p.service in segment or self._entry(p) in segment]

    def _related(self, one: Party, other: Party) -> bool:
        return self.accepts(one, other) or self.accepts(other, one)

    def _is_open(self, party: Party) -> bool:
        return self.accepts(party, Party(party.namespace, None))

    def _entry(self, party: Party) -> str:
        return party.service if party.service and not self._is_open(party) else party.everyone


def is_home(segment: Segment) -> bool:
    namespaces = {entry.partition("/")[0] for entry in segment}
    return len(namespaces) == 1 and f"{namespaces.pop()}/*" in segment


def digest(*words: object) -> str:
    return hashlib.sha256(repr(words).encode()).hexdigest()


def network_name(scope: str, segment: Segment) -> str:
    """A container's way out is its first network by name, so a namespace's sorts first."""
    kind = "ns" if len(segment) == 1 else "svc" if is_home(segment) else "via"
    entries = sorted(segment, key=lambda entry: (entry.endswith("/*"), entry))
    readable = entries[0].removesuffix("/*").replace("/", "-")[:40]
    return f"covey-{scope}-{kind}-{readable}-{digest(scope, *entries)[:8]}"
