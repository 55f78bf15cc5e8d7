"""The short names of shared networks, as search domains of the node's dnsmasq. No I/O.

Each set of networks that a task of this node has joined gets a domain. Only those tasks search it,
and only after their namespace's, whose names therefore win.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set

from covey.agent.network.base import Attachment
from covey.agent.network.names import DOMAIN
from covey.agent.network.shared import networks_of, services_on, shared_names
from covey.agent.network.table import Table

Domains = Mapping[str, Mapping[str, str]]
"""By domain, the service's key for each short name in it."""


def domain_of(networks: tuple[str, ...]) -> str | None:
    """No namespace begins with an underscore."""
    if not networks:
        return None
    return f"_{hashlib.sha256(' '.join(networks).encode()).hexdigest()[:16]}.{DOMAIN}"


class SharedDomains:
    def __init__(self) -> None:
        self._searchers: Mapping[tuple[str, ...], set[str]] = {}
        """By set of networks, the namespaces of this node's tasks that have joined it."""
        self._sources: dict[tuple[str, ...], set[str]] = {}
        """The services that each domain was made from."""
        self._unaddressed: set[str] = set()

    def update(self, table: Table, tasks: Iterable[Attachment], changed: Set[str]) -> Domains:
        """Return the domains that may differ. One that no task searches any more is empty."""
        earlier, searchers = self._searchers, defaultdict[tuple[str, ...], set[str]](set)
        for task in tasks:
            if networks := networks_of(task, table):
                searchers[networks].add(task.namespace)
        self._searchers = searchers
        lacking = {key for key in changed if (r := table.services.get(key)) and not r.address}
        addresses_changed = lacking != self._unaddressed & changed
        self._unaddressed = (self._unaddressed - changed) | lacking
        domains: dict[str, Mapping[str, str]] = {}
        for networks in earlier.keys() - searchers.keys():
            del self._sources[networks]
            domains[domain_of(networks) or ""] = {}
        for networks, namespaces in searchers.items():
            old, new = self._sources.get(networks, set()), services_on(networks, table)
            self._sources[networks] = new
            if addresses_changed or namespaces != earlier.get(networks) or changed & (old | new):
                domains[domain_of(networks) or ""] = self._names(table, networks, namespaces)
        return domains

    def _names(
        self, table: Table, networks: tuple[str, ...], namespaces: Set[str]
    ) -> dict[str, str]:
        """A search passes over a service that has no address yet, and must not find another."""
        names = {name: key for name, key in shared_names(networks, table).items() if key}
        for key in self._unaddressed:
            namespace, _, own = key.partition("/")
            if namespace in namespaces and (record := table.services.get(key)):
                for name in (own, *record.aliases):
                    names.pop(name, None)
        return names
