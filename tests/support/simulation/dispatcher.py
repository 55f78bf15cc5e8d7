"""The real dispatcher's `Leader`, on the simulated clock and network."""

from datetime import timedelta
from math import inf
from types import SimpleNamespace

from covey.bus.crypto.keyring import Keyring
from covey.bus.crypto.sealing import SEALED, ClusterIdentity
from covey.bus.errors import Unavailable
from covey.controllers.dispatcher.controller import Dispatcher
from covey.controllers.dispatcher.leader import Leader
from covey.controllers.dispatcher.node_down import BusCheck
from tests.support.simulation.process import LEASE, Process

NODE_TIMEOUT = 15.0
SETTINGS = SimpleNamespace(
    region="east",
    node_timeout=timedelta(seconds=NODE_TIMEOUT),
    orphan_after=timedelta(seconds=40),
    lease=timedelta(seconds=LEASE),
)
KEYRING = Keyring(None, "the dispatcher")
IDENTITY = ClusterIdentity(b"cluster1", bytes(32), bytes(16))


class FakeChannel:
    """Stands in for sealing, which would cost more than all else: an envelope is a number."""

    def __init__(self):
        self._messages = []

    def seal(self, message):
        self._messages.append(message)
        return b"%b%d" % (SEALED, len(self._messages) - 1)

    def open(self, shape, envelope):
        return self._messages[int(envelope[1:])]


class UnconnectedDispatcher(Dispatcher):
    def __init__(self):
        self.leader = None


class DispatcherProcess(Process):
    """The term that the real `Leader` runs in."""

    def __init__(self, region):
        super().__init__(region, UnconnectedDispatcher())
        self._bus_check = BusCheck(self.clock.monotonic, NODE_TIMEOUT)
        self._listeners, self._connected_since = [], 0.0
        self._table_due = inf

    @property
    def sessions(self):
        return self.controller.leader.sessions

    def now(self):
        return self.clock.now()

    def listen(self, listener):
        self._listeners.append(listener)

    def begin_term(self, token):
        self._listeners = []
        super().begin_term(token)
        self.controller.leader = Leader(
            self,
            SETTINGS,
            IDENTITY,
            keyring=KEYRING,
            bus_check=self._bus_check,
            clock=self.clock.monotonic,
            send=self._to_node,
            restored_ms=self.store.rewound_era,
            previous=self.controller.leader,
        )
        self._table_due, self.sessions.network.wake = inf, self._deliver_table_after

    def on_changes(self, changes):
        super().on_changes(changes)
        for listener in self._listeners:
            listener(changes)
        if self._listeners:  # The term's leader has begun.
            for node, bulk in self.controller.leader.batcher.take_due(self.clock.time):
                self.sessions.push(node, bulk)
            self._deliver_table_after()

    def _deliver_table_after(self, seconds=0):
        if (due := self.clock.time + seconds) < self._table_due:
            self._table_due = due
            self.later(seconds, self._deliver_table, due)

    def _deliver_table(self, due):
        if due == self._table_due:
            self._table_due = inf
            if (wait := self.sessions.network.run()) is not None:
                self._deliver_table_after(wait)

    def before_deciding(self):
        self._echo()

    def tick(self):
        self._echo()
        if self.token or self._bus_check.healthy:
            super().tick()
        if not self.valid:
            return
        try:
            self.controller.leader.tick()
        except Unavailable as problem:
            self.end_term(str(problem))
        else:
            self.region.checks.dispatched(self.view, self.sessions)

    def from_node(self, node, envelope):
        if self.valid:
            self.controller.leader.receive(node, envelope)

    def _echo(self):
        """A frozen process loses its messages here, so it counts as disconnected."""
        if self.awake and self.region.bus_down_since is None:
            since = max(self.region.bus_up_since, self.frozen_until)
            if since != self._connected_since:
                self._connected_since = since
                self._bus_check.reconnected()
            self._bus_check.heard(self.clock.time)

    def _to_node(self, node, envelope):
        for machine in self.region.machines.values():
            if machine.name == node and machine.connected:
                self.clock.send(machine.receive, envelope)
