"""The real dispatcher's decisions and switchboard, on the simulated clock and network."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from covey.bus.crypto.keyring import Keyring
from covey.bus.crypto.sealing import SEALED, ClusterIdentity
from covey.controllers.dispatcher import controller as real
from covey.controllers.dispatcher.session_manager import SessionManager
from tests.simulation.process import LEASE, Process
from tests.support.objects import START

NODE_TIMEOUT = 15.0
IDENTITY = ClusterIdentity(b"cluster1", bytes(32), bytes(16))


class Postbox:
    """Stands in for sealing, which would cost more than all else: an envelope is a number."""

    def __init__(self):
        self._messages = []

    def seal(self, message):
        self._messages.append(message)
        return b"%b%d" % (SEALED, len(self._messages) - 1)

    def open(self, shape, envelope):
        return self._messages[int(envelope[1:])]


class Dispatcher(real.Dispatcher):
    """Without its connections."""

    def __init__(self, hearing):
        self._settings = SimpleNamespace(
            node_timeout=timedelta(seconds=NODE_TIMEOUT), orphan_after=timedelta(seconds=40)
        )
        self._keyring, self._timeout = Keyring(None, "the dispatcher"), NODE_TIMEOUT
        self._bus_check, self._leading = hearing, None


class DispatcherProcess(Process):
    def __init__(self, region):
        super().__init__(region, Dispatcher(self))
        self.sessions = None

    @property
    def era_began(self):
        return datetime.fromtimestamp(self.cache.position.era / 1000, UTC)

    def silence(self, last_heard):
        region = self.region
        until = self.clock.time if region.bus_down_since is None else region.bus_down_since
        return until - max(last_heard, region.bus_up_since, self.frozen_until)

    def begin_term(self, token):
        self.sessions = SessionManager(
            IDENTITY,
            NODE_TIMEOUT / 5,
            view=lambda: self.view,
            clock=self.clock.monotonic,
            send=self._to_node,
            wake=self.wake,
            heard_answer=lambda node, answer: None,
            old_leases_end=_old_leases_end(self.cache.position.era),
            era=self.cache.position.era,
        )
        if self.store.rewound_era:
            self.sessions.fencing.unknown_nodes_end = _old_leases_end(self.store.rewound_era)
        super().begin_term(token)
        self.controller.take_over(self, self.sessions)

    def noticed(self, changes):
        super().noticed(changes)
        behind = (real.nodes_to_update(self.view, self.sessions, each) for each in changes or ())
        for node in self.keys() if changes is None else sorted(set().union(*behind)):
            self.sessions.push(node)

    def tick(self):
        deaf_since = self.region.bus_down_since
        if deaf_since is not None and self.clock.time - deaf_since > NODE_TIMEOUT / 3:
            if self.token and self.awake:
                self.end_term("it cannot hear the bus")
            return
        super().tick()
        if not self.valid:
            return
        self.controller.tick(self, self.sessions)
        self.region.checks.dispatched(self.view, self.sessions)

    def from_node(self, node, envelope):
        if self.valid:
            self.sessions.receive(node, envelope)

    def _to_node(self, node, envelope):
        for machine in self.region.machines.values():
            if self.valid and machine.name == node and machine.connected:
                self.clock.send(machine.receive, envelope)


def _old_leases_end(era):
    return era / 1000 - START.timestamp() + LEASE
