"""A node's network: the agent's real table, which is applied a moment after it is taken."""

from ipaddress import IPv4Network

from covey.agent.network.table import Changed, Table
from covey.schemas.objects.network import Backend, NodeNetwork, TaskNetwork


class ModelNetwork:
    """The table outlasts the agent, as it does on disk."""

    def __init__(self, machine):
        self._machine = machine
        self.backend = Backend.MESH
        self.table = Table()
        self.applied = self.renewed_keys = self._containers = 0

    @property
    def subnet(self):
        own = self.table.peers.get(self._machine.name)
        return own.subnet if own and self.backend is Backend.MESH else None

    def status(self):
        return NodeNetwork(backend=self.backend, subnet=self.subnet)

    def take(self, change, number):
        self.table.apply(change, Changed())
        clock = self._machine.clock
        clock.after(clock.latency(), self._apply, self._machine.session, number)

    def _apply(self, session, number):
        if session is self._machine.session:
            self.applied = max(self.applied, number)
            self._machine.network_changed()

    def settle(self, number):
        assert number <= self.applied, "the node itself has not applied what is said to be settled"

    def renew_key(self):
        self.renewed_keys += 1

    def attach(self, template):
        if self.subnet is None:
            return TaskNetwork(backend=Backend.ENGINE)
        if template.network_mode == "host":
            return TaskNetwork(backend=Backend.MESH)
        self._containers += 1
        address = IPv4Network(self.subnet)[2 + self._containers % 200]
        return TaskNetwork(backend=Backend.MESH, address=str(address))
