"""What each name leads to, for one task. No I/O."""

from functools import cached_property
from ipaddress import IPv4Address, ip_address

from covey.agent.network.base import Attachment
from covey.agent.network.engine.addresses import free_address
from covey.agent.network.engine.snapshot import FIRST_SLOT, Network, Snapshot
from covey.agent.network.engine.topology import Party, Topology, digest
from covey.agent.network.hosts import Hosts, without
from covey.agent.network.names import SAFE_SHORT_NAME, Name, Rank, full_name, names_of
from covey.agent.network.shared import networks_of, shared_names
from covey.agent.network.table import Table
from covey.schemas.manifest.models.resolver import HOST_GATEWAY
from covey.schemas.network import member_key
from covey.schemas.objects.network import Backend

REFUSED = "255.255.255.255"
"""A connection to it fails at once on any port. One to loopback could reach the client itself."""


class Resolver:
    """It is for one state of the table and of the Engine."""

    def __init__(self, table: Table, topology: Topology, snapshot: Snapshot) -> None:
        self._table, self._topology, self._snapshot = table, topology, snapshot

    @cached_property
    def _names(self) -> dict[Party, dict[str, Name]]:
        """Each service's names, less those that another service of its namespace wins."""
        winners: dict[tuple[str, str], tuple[Party, Name]] = {}
        for key, record in sorted(self._table.services.items()):
            server = Party.of(key)
            for text, name in names_of(key, record, self._table.members_of(key)).items():
                held = winners.get((server.namespace, text))
                if SAFE_SHORT_NAME.fullmatch(text) and (not held or name.rank < held[1].rank):
                    winners[server.namespace, text] = server, name
        names: dict[Party, dict[str, Name]] = {}
        for (_, text), (server, name) in winners.items():
            names.setdefault(server, {})[text] = name
        return names

    def hosts(self, task: Attachment) -> Hosts:
        client = Party.of_task(task)
        hosts: dict[str, list[str]] = {}
        if task.hostname:
            # It comes first, since an address's first line gives the name of a reverse lookup.
            own = self._container(member_key(task.uid), self._shared(task, client))
            hosts[task.hostname] = [own or "127.0.0.1"]
        for server, names in self._names.items():
            if task.host_network or self._topology.route(client, server):
                found = self._addresses(task, server)
            else:
                found = {text: [REFUSED] for text in names}
            for text, addresses in found.items():
                hosts[full_name(text, server.namespace)] = addresses
                own_kind = names[text].rank == Rank.HOST or server == client
                is_own = text == task.hostname and own_kind
                if server.namespace == task.namespace and not is_own:
                    hosts[text] = addresses
        hosts |= self._from_shared_networks(task, hosts)
        extra = task.lookups.extra_hosts
        to_node = [name for name, address in extra.items() if address == HOST_GATEWAY]
        # These are not fixed lines, since the task's home network can change as it runs.
        gateway = self._gateway(task) if to_node else None
        return {**without(hosts, extra), **{name: [gateway] for name in to_node if gateway}}

    def _from_shared_networks(self, task: Attachment, hosts: Hosts) -> dict[str, list[str]]:
        """The short names that neither the task nor anything in its namespace has.

        An ambiguous one is refused, or the Engine's DNS could answer with a container's host name.
        """
        if not (names := shared_names(networks_of(task, self._table), self._table)):
            return {}
        near = (own for server, own in self._names.items() if server.namespace == task.namespace)
        taken = {name.lower() for own in near for name in own} | {(task.hostname or "").lower()}
        return {
            name: list(hosts.get(full_name(name, Party.of(key).namespace), ()))
            if key
            else [REFUSED]
            for name, key in names.items()
            if name not in taken
        }

    def _gateway(self, task: Attachment) -> str | None:
        """Where the task reaches the Engine's machine."""
        home = self._snapshot.networks.get(self._topology.home(Party.of_task(task)))
        return "127.0.0.1" if task.host_network else home.gateway if home else None

    def _addresses(self, task: Attachment, server: Party) -> dict[str, list[str]]:
        """By each of the service's names that leads anywhere."""
        networks, members = self._shared(task, server), self._table.members_of(server.service or "")
        # Each client has an order of its own, which does not change as other tasks come and go.
        order = {key: digest(task.uid, key) for key in members}
        found = {key: address for key in members if (address := self._member(task, key, networks))}
        balanced = [key for key in found if members[key].ready] or found
        addresses: dict[str, list[str]] = {}
        for text, name in self._names[server].items():
            if keys := found.keys() & (balanced if name.members is None else name.members):
                ordered = sorted(keys, key=lambda key: order[key])
                addresses[text] = list(dict.fromkeys(found[key] for key in ordered))
            elif name.members is None:
                addresses[text] = [self._expected(server, networks)]
        return addresses

    def _shared(self, task: Attachment, server: Party) -> list[Network]:
        """The networks on which the task may meet that service, the proper one first."""
        if task.host_network:
            segments = [self._topology.home(server), *self._snapshot.networks]
        else:
            own = self._snapshot.containers.get(member_key(task.uid))
            joined = self._snapshot.segments_of(own.id) if own else []
            link = self._topology.route(Party.of_task(task), server)
            segments = sorted(joined, key=lambda segment: (segment != link, sorted(segment)))
        return [
            self._snapshot.networks[each] for each in segments if each in self._snapshot.networks
        ]

    def _member(self, task: Attachment, key: str, networks: list[Network]) -> str | None:
        member = self._table.members[key]
        if member.backend != Backend.ENGINE:
            return None
        if member.ports is None:
            return self._container(key, networks)
        try:
            address = ip_address(member.address)
        except ValueError:  # A host name is taken for this machine's.
            address = IPv4Address("127.0.0.1")
        if address.version == 4 and (task.host_network or not address.is_loopback):
            return str(address)
        return self._gateway(task)

    def _container(self, key: str, networks: list[Network]) -> str | None:
        if container := self._snapshot.containers.get(key):
            return next(filter(None, (each.addresses.get(container.id) for each in networks)), None)
        return None

    def _expected(self, server: Party, networks: list[Network]) -> str:
        """Where its first task will be, for the sake of a client that looks a name up only once."""
        if not networks:
            return REFUSED
        containers = self._snapshot.containers.values()
        own = {each.id for each in containers if each.party == server and not each.run}
        taken = {address for id, address in networks[0].addresses.items() if id not in own}
        return free_address(networks[0].subnet, taken, server.service, FIRST_SLOT) or REFUSED
