"""Which of the Engine's networks each task joins. No I/O.

Containers on one network reach each other both ways. So two tasks share a network only if at least
one of them accepts the other. A client dials a server on a network where the server accepts
everyone, and on any other network the server's own firewall refuses everyone.

Services that all accept one another are a group, and share one network. It is named after all of
them, so agents with tables of different ages never disagree on who can be there.

A shared network (`network.join`) is one more of the Engine's, on which everyone accepts everyone.
"""

import hashlib
from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from typing import NamedTuple

from covey.agent.network.base import Attachment
from covey.agent.network.engine.cliques import cover
from covey.schemas.network import ServiceRecord


class Party(NamedTuple):
    """What a task connects as."""

    namespace: str
    service: str | None
    """The key of the service, or of the job. A job has no record, and so is open."""

    @classmethod
    def of(cls, key: str) -> "Party":
        return cls(key.partition("/")[0], key)

    @classmethod
    def of_entry(cls, entry: str) -> "Party":
        return cls(entry[:-2], None) if entry.endswith("/*") else cls.of(entry)

    @classmethod
    def of_task(cls, task: Attachment) -> "Party":
        return cls(task.namespace, task.service)

    @property
    def everyone(self) -> str:
        return f"{self.namespace}/*"


Segment = frozenset[str]
"""A network, as who belongs on it. An entry is a service's key, or `NAMESPACE/*` for those of a
namespace's services that accept the whole of it, which are called open. A network with only a
service's key is also joined by the open ones of its namespace that it accepts. A shared
network has the one entry `@NAME`."""

_SHARED = "@"


class Topology:
    def __init__(
        self, services: Mapping[str, ServiceRecord], tasks: Iterable[Attachment] = ()
    ) -> None:
        """`tasks` are this node's. Only they say which shared networks a job joins."""
        self._services = services
        self._jobs: dict[str | None, set[str]] = {}
        for task in tasks:
            if task.networks:
                self._jobs.setdefault(task.service, set()).update(task.networks)
        self._segments: dict[Party, list[Segment]] = {}

    def accepts(self, server: Party, client: Party) -> bool:
        """By `allowFrom` alone."""
        if server.service and (record := self._services.get(server.service)):
            return record.accepts(server.service, *client)
        return server.namespace == client.namespace

    def home(self, party: Party) -> Segment:
        """The network that gives the task its way out, and its ports on the node."""
        return frozenset({self._entry(party)})

    def route(self, client: Party, server: Party) -> Segment | None:
        """The network on which the client dials the server, if it may."""
        if link := self.link(client, server):
            return link
        own = self._joined(client)
        return next((each for each in self._joined(server) if each in own), None) if own else None

    def link(self, client: Party, server: Party) -> Segment | None:
        """The route that `allowFrom` gives, if any."""
        if not self.accepts(server, client):
            return None
        if client.namespace == server.namespace:
            if client == server or self._is_open(client):
                return self.home(server)
            pair = self._entry(client), self._entry(server)
            return self._groups.get(pair) or frozenset(pair)
        with_all = self.accepts(server, Party(client.namespace, None))
        entry = self._entry(client) if with_all else client.service
        return frozenset({entry or "", server.service or ""})

    def admits(self, party: Party, segment: Segment) -> bool:
        """Whether the task accepts everyone who can be on that network."""
        if _is_shared(segment):
            return segment in self._joined(party)
        if (host := _host_of(segment)) and host != party:
            return self.accepts(party, Party(host.namespace, None))
        return all(self.accepts(party, Party.of_entry(entry)) for entry in segment)

    def needs_firewall(self, party: Party) -> bool:
        return not all(self.admits(party, segment) for segment in self.segments(party))

    def segments(self, party: Party) -> list[Segment]:
        """The networks that the task must be on, its home first."""
        if party not in self._segments:
            others = [*self._parties(), *self._guests(party)]
            ways = (way for other in others for way in ((party, other), (other, party)))
            # Only a service has a name to dial. A way to each job would cost everyone a firewall.
            links = filter(None, (self.link(c, s) for c, s in ways if s.service in self._services))
            every = self.home(party), *links, *self._joined(party)
            self._segments[party] = list(dict.fromkeys(every))
        return self._segments[party]

    def may_stay(
        self,
        party: Party,
        segment: Segment,
        present: Iterable[Party],
        deleted: Set[str] = frozenset(),
    ) -> bool:
        """Whether a task may keep a network that it no longer needs, and so its connections.

        `deleted` are a group's services that have gone. A new service of such a name counts
        only if it is present.
        """
        if len(segment - self.without_record(segment)) < min(len(segment), 2):
            return False
        if (host := _host_of(segment)) and not self.accepts(host, party):
            return False
        expected = *self._belonging(segment), *map(Party.of_entry, segment)
        others = [*(each for each in expected if each.service not in deleted), *present]
        return all(self._related(party, other) for other in others)

    def is_needed(self, segment: Segment) -> bool:
        if len(segment) > 2:
            return segment in self._groups.values()
        return any(segment in self.segments(party) for party in self._belonging(segment))

    def without_record(self, segment: Segment) -> set[str]:
        return {key for key in segment if not key.endswith("/*") and key not in self._services}

    @cached_property
    def _groups(self) -> dict[tuple[str, str], Segment]:
        """The network of each two services of a namespace that accept each other by name."""
        closed = {key for key in self._services if not self._is_open(Party.of(key))}
        named = {key: closed.intersection(self._services[key].allow_from) - {key} for key in closed}
        return cover(
            {
                key: {each for each in others if key in named[each] and _one_namespace({key, each})}
                for key, others in named.items()
            }
        )

    def _joined(self, party: Party) -> list[Segment]:
        record = self._services.get(party.service or "")
        names = *(record.networks if record else ()), *sorted(self._jobs.get(party.service, ()))
        return [frozenset({_SHARED + name}) for name in names]

    def _parties(self) -> list[Party]:
        return [Party.of(key) for key in self._services]

    def _guests(self, party: Party) -> list[Party]:
        """The clients that no table lists: whole namespaces, and names that may be jobs'."""
        record = self._services.get(party.service or "")
        entries = party.everyone, *(record.allow_from if record else ())
        return [Party.of_entry(entry) for entry in entries if entry not in self._services]

    def _belonging(self, segment: Segment) -> list[Party]:
        if _is_shared(segment):
            return [p for p in self._parties() if segment in self._joined(p)]
        if host := _host_of(segment):
            return [p for p in self._parties() if p == host or self.link(p, host) == segment]
        return [p for p in self._parties() if p.service in segment or self._entry(p) in segment]

    def _related(self, one: Party, other: Party) -> bool:
        return self.accepts(one, other) or self.accepts(other, one)

    def _is_open(self, party: Party) -> bool:
        return self.accepts(party, Party(party.namespace, None))

    def _entry(self, party: Party) -> str:
        return party.service if party.service and not self._is_open(party) else party.everyone


def is_home(segment: Segment) -> bool:
    return len(segment) == 1 and not _is_shared(segment)


def is_group(segment: Segment) -> bool:
    """Whether it is for several services of one namespace, each by name."""
    by_name = not any(entry.endswith("/*") for entry in segment)
    return len(segment) > 1 and by_name and _one_namespace(segment)


def _one_namespace(keys: Iterable[str]) -> bool:
    return len({Party.of(key).namespace for key in keys}) == 1


def _is_shared(segment: Segment) -> bool:
    return min(segment).startswith(_SHARED)


def _host_of(segment: Segment) -> Party | None:
    """The service whose own network this is."""
    party = Party.of_entry(min(segment))
    return party if is_home(segment) and party.service else None


def digest(*words: object) -> str:
    return hashlib.sha256(repr(words).encode()).hexdigest()


def network_name(scope: str, segment: Segment) -> str:
    """A container's way out is its first network by name, so a namespace's sorts first."""
    kind = "svc" if _host_of(segment) else "ns" if is_home(segment) else "via"
    entries = sorted(segment, key=lambda entry: (entry.endswith("/*"), entry))
    readable = entries[0].removeprefix(_SHARED).removesuffix("/*").replace("/", "-")[:40]
    return f"covey-{scope}-{kind}-{readable}-{digest(scope, *entries)[:8]}"
