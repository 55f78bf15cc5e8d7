"""The table's side of a node: who reaches what, kept in line with services and attachments."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping

from covey.agent.network.base import Attachment
from covey.agent.network.mesh import conntrack
from covey.agent.network.mesh.dns import PORT as DNS_PORT
from covey.agent.network.mesh.elements import (
    Numbers,
    attachment_elements,
    service_elements,
    shared_elements,
)
from covey.agent.network.mesh.events import RulesetEvents
from covey.agent.network.mesh.firewall import Firewall
from covey.agent.network.mesh.layout import Layout
from covey.agent.network.mesh.ledger import Elements
from covey.agent.network.mesh.listeners import Listening, held_ports, read_listeners
from covey.agent.network.mesh.ruleset import ruleset
from covey.agent.network.shared import networks_of, services_on
from covey.agent.network.table import Table

_SPARE_NUMBERS = 20_000


class Flows:
    """`begin` comes first. Nothing reaches the kernel before `commit`."""

    def __init__(self, events: RulesetEvents, changed: Callable[[], None]) -> None:
        self._firewall, self._changed = Firewall(events), changed
        self._lock = asyncio.Lock()
        self._numbers = Numbers()
        self._attachments: Mapping[str, Attachment] = {}
        self._shared: dict[str, set[str]] = {}
        """By the key of each client here that has joined a shared network, the services there."""
        self._node: dict[str, Elements] = {}
        self._listeners: list[Listening] = []
        self._checked: set[str] = set()
        """The claimed ports when the listeners were read."""
        self.stranded = asyncio.Event()
        """Set when a `sweep` is due."""
        self.basis: tuple[Layout, str] | None = None
        """The layout, and where this node's tasks on the host's network are reached."""
        self.faults: list[str] = []

    def begin(
        self, layout: Layout, delivery: str, table: Table, attachments: Mapping[str, Attachment]
    ) -> None:
        self.basis, self._numbers, self._attachments = (layout, delivery), Numbers(), {}
        self._shared = {}
        self._firewall.begin(ruleset(layout, DNS_PORT))
        for owner, elements in self._node.items():
            self.state(owner, elements)
        self.follow(table, table.services, attachments)

    def state(self, owner: str, elements: Elements) -> None:
        """Elements that come from the node, such as its peers and its links."""
        self._node[owner] = elements
        self._firewall.ledger.state(owner, elements)

    def follow(
        self, table: Table, services: Iterable[str], attachments: Mapping[str, Attachment]
    ) -> None:
        """Take the services that have changed, and all attachments."""
        assert self.basis
        (layout, delivery), numbers, ledger = self.basis, self._numbers, self._firewall.ledger
        for key in services:
            elements: Elements = {}
            if record := table.services.get(key):
                members = table.members_of(key).values()
                elements = service_elements(layout, numbers, key, record, members, delivery)
            ledger.state(f"service {key}", elements)
        for uid in self._attachments.keys() | attachments.keys():
            if (new := attachments.get(uid)) is not self._attachments.get(uid):
                elements = attachment_elements(layout, numbers, new, delivery) if new else {}
                ledger.state(f"attachment {uid}", elements)
        self._attachments = dict(attachments)
        self._follow_shared(table)
        # The numbers of deleted services are dropped by starting again, once in a long while.
        if len(numbers) > _SPARE_NUMBERS + 2 * (len(ledger.keys("allowed")) + len(attachments)):
            self.begin(layout, delivery, table, attachments)

    def _follow_shared(self, table: Table) -> None:
        """Only the sender's node checks a connection, so it needs the pairs of its own tasks."""
        joined: dict[str, set[str]] = {}
        for task in self._attachments.values():
            if task.service and (networks := networks_of(task, table)):
                joined.setdefault(task.service, set()).update(networks)
        earlier = self._shared
        self._shared = {client: services_on(each, table) for client, each in joined.items()}
        for client in earlier.keys() | self._shared.keys():
            if (servers := self._shared.get(client)) != earlier.get(client):
                elements = shared_elements(self._numbers, client, servers or ())
                self._firewall.ledger.state(f"shared {client}", elements)

    @property
    def drifted(self) -> bool:
        return self.basis is not None and self._firewall.drifted

    @property
    def claims_ports(self) -> bool:
        return bool(self._firewall.ledger.keys("claimed"))

    async def commit(self, *, recheck_ports: bool = False) -> None:
        async with self._lock:
            firewall = self._firewall
            while recheck_ports or not firewall.ledger.keys("claimed") <= self._checked:
                recheck_ports, claimed = False, set(firewall.ledger.keys("claimed"))
                self._listeners, self._checked = await read_listeners(), claimed
            self._checked.intersection_update(firewall.ledger.keys("claimed"))
            elements, faults = held_ports(self._listeners, firewall.ledger)
            firewall.ledger.state("listeners", elements)
            changes = await firewall.commit()
            if changes is None or conntrack.may_strand(changes):
                self.stranded.set()
            if faults != self.faults:
                self.faults = faults
                self._changed()

    async def sweep(self, local: Collection[str]) -> None:
        """Free the flows that are stranded. `local` has the node's addresses."""
        flows = await conntrack.read_flows()
        if self.basis:
            layout, ledger = self.basis[0], self._firewall.ledger
            stale = {conntrack.stale(flow, layout, ledger, local) for flow in flows}
            await conntrack.delete(filter(None, stale))
