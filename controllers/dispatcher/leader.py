"""All that the dispatcher decides during one term as leader, with no I/O.

The controller feeds it messages, commits and ticks. So do the simulation and the tests.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Self

from covey.bus.cache.view import Change, View
from covey.bus.crypto.keyring import Keyring
from covey.bus.crypto.sealing import JOIN, ClusterIdentity
from covey.bus.errors import Unavailable
from covey.controllers.dispatcher.fencing import Fencing, fence_times
from covey.controllers.dispatcher.flow_control import UpdateBatcher, ends_burst
from covey.controllers.dispatcher.image_pins import nodes_using
from covey.controllers.dispatcher.joins import Joins
from covey.controllers.dispatcher.node_down import BusCheck, NodeTimeout, record_node_down
from covey.controllers.dispatcher.receipt_call import RECEIPTS, ReceiptCaller
from covey.controllers.dispatcher.receipts import Recovery
from covey.controllers.dispatcher.reports import confirm_readiness, record_node_up
from covey.controllers.dispatcher.session import Session
from covey.controllers.dispatcher.session_manager import SessionManager
from covey.controllers.dispatcher.volume_inventory import VOLUMES, VolumeInventory
from covey.controllers.runtime.controller import Term
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.settings import ControllerSettings
from covey.schemas import Node, NodeState, ServiceVersion, Task
from covey.schemas.objects.secrets import HELD_KEYS, ContentRevision, HeldKeys, HeldKeysSpec
from covey.schemas.objects.service import ImagePins
from covey.schemas.protocol import Rejoin

_OWN_RECORDS = ""
"""The key under which `HeldKeys` and `Strangers` are reconciled. No node has this name."""


class Leader:
    def __init__(
        self,
        term: Term[str],
        settings: ControllerSettings,
        identity: ClusterIdentity,
        *,
        keyring: Keyring,
        bus_check: BusCheck,
        clock: Callable[[], float],
        send: Callable[[str, bytes], None],
        restored_ms: int | None = None,
        previous: Self | None = None,
    ) -> None:
        """Begin the term, and ask every node to join again.

        `restored_ms` is when the store was last restored or failed over. `previous` led this
        process's last term.
        """
        self.term, self._settings, self._clock = term, settings, clock
        self._keyring, self._bus_check = keyring, bus_check
        # A leader of the era before may not have noticed the new one until its lease ran out.
        old_leases_end = clock() + (term.era_began + settings.lease - term.now()).total_seconds()
        fencing = Fencing(clock, old_leases_end)
        if restored_ms:
            before_this_era = term.era_began.timestamp() - restored_ms / 1000
            fencing.unknown_nodes_end = old_leases_end - max(0, before_this_era)
        fencing.remember(fence_times(term.view, since=term.era_began))
        if previous:
            fencing.remember(previous.sessions.fencing.times)
        timeout = settings.node_timeout.total_seconds()
        volumes = VolumeInventory(term, restored_ms, settings.node_timeout)
        rewound_at = datetime.fromtimestamp(restored_ms / 1000, UTC) if restored_ms else None
        receipts = ReceiptCaller(term, rewound_at, settings.lease, settings.node_timeout)
        self.sessions = SessionManager(
            term, identity, settings.region, timeout, fencing, volumes, receipts, clock, send
        )
        self.joins = Joins(term, self.sessions, clock)
        self.batcher = UpdateBatcher()
        term.listen(self._notice)
        term.wake(_OWN_RECORDS)
        for node in term.view.all(Node):
            self.sessions.send(node, Rejoin())

    def receive(self, node: str, envelope: bytes) -> None:
        (self.joins if envelope.startswith(JOIN) else self.sessions).receive(node, envelope)

    def tick(self) -> None:
        """Resend updates, end the waits that are over, and notice the nodes that have timed out.

        It raises `Unavailable` if the bus cannot be heard. That ends the term, so that statuses
        read unknown.
        """
        if not self._bus_check.healthy:
            raise Unavailable("cannot hear the bus")
        term, sessions = self.term, self.sessions
        sessions.resend()
        sessions.network.tick()
        sessions.release_fenced()
        sessions.release_gated()
        sessions.receipts.tick(sessions.session)
        self.joins.settle_contests()
        if sessions.strangers.unrecorded(term.view):
            term.wake(_OWN_RECORDS)
        fleet_reachable = sessions.fleet_heartbeats.steady()
        for name, node in term.view.all(Node).items():
            if node.status.state is NodeState.READY and self._timed_out(name):
                sessions.end_session(name)
                term.wake(name)
            elif fleet_reachable and node.status.presumed_up:
                term.wake(name)

    def reconcile(self, view: View, key: str, moment: Moment) -> Decision:
        sessions = self.sessions
        if key == VOLUMES:
            return sessions.volumes.reconcile(view, moment)
        if key == RECEIPTS:
            return sessions.receipts.reconcile(
                view, moment, sessions.session, self._is_past_old_leader
            )
        if key == _OWN_RECORDS:
            return self._store_own_records(view, moment)
        node, last_heard = view.get(Node, key), sessions.last_heard(key)
        heard = moment.now - timedelta(seconds=self._clock() - last_heard)
        if session := sessions.session(key):
            decision = record_node_up(view, session, moment)
            if session.receipts and session.has_reported_all and not decision.changes:
                recovery = self._recover(view, session, moment)
                if session.receipts:
                    return recovery
            settled = session.has_reported_all and not decision.changes
            if settled and confirm_readiness(view, key, heard, decision, moment.now):
                sessions.request_heartbeat(session)
            return decision
        if node and node.status.state is NodeState.READY and not self._timed_out(key):
            return Decision()
        last_renewal = max(last_heard, sessions.fencing.old_leases_end)
        timeout = NodeTimeout(
            last_heard=heard,
            silent_for=timedelta(seconds=self._bus_check.silence(last_renewal)),
            limit=self._settings.node_timeout,
            orphan_after=self._settings.orphan_after,
            fleet_reachable=sessions.fleet_heartbeats.steady(),
            era_began=self.term.era_began,
        )
        decision = record_node_down(view, key, timeout, moment.now)
        ending = (new for _, new in decision.changes if isinstance(new, Task) and new.finished)
        sessions.fencing.orphaning.update(task.metadata.uid for task in ending)
        return decision

    def _recover(self, view: View, session: Session, moment: Moment) -> Decision:
        """Once in a batch. A second look would drop receipts for writes that may yet be refused."""
        if session.last_recovery is moment:
            return Decision(wake_at=moment.now)
        session.last_recovery = moment
        return Recovery(view, session, moment, self.term.era_began).decide()

    def _is_past_old_leader(self, node: str) -> bool:
        return self.sessions.last_heard(node) > self.sessions.fencing.old_leases_end

    def _timed_out(self, node: str) -> bool:
        return self._bus_check.silence(self.sessions.last_heard(node)) > self.sessions.timeout

    def _store_own_records(self, view: View, moment: Moment) -> Decision:
        decision, spec = Decision(), HeldKeysSpec(fingerprints=self._keyring.fingerprints)
        if stored := view.get(HeldKeys, HELD_KEYS):
            decision.update(stored, spec=spec)
        else:
            decision.create(HeldKeys(metadata=moment.new_metadata(HELD_KEYS), spec=spec))
        self.sessions.strangers.record(view, decision, moment)
        return decision

    def _notice(self, changes: list[Change] | None) -> None:
        """Follow a commit in the table, and tell the batcher which nodes may be behind."""
        self.sessions.network.notice(self.term.view, changes)
        placements: list[Change] = []
        behind: set[str] = set()
        if changes is None:
            self.sessions.secrets.forget_all()
            behind.update(self.sessions.connections)
        for change in changes or ():
            if task := just_placed(change):
                placements.append(change)
                self._wake_if_reported(task)
            else:
                behind.update(self._nodes_behind(change))
        self.batcher.note(set(filter(None, map(node_of, placements))), behind, self._clock())
        if ends_burst(self.term.view, placements):
            self.batcher.release()

    def _wake_if_reported(self, task: Task) -> None:
        """A rewound store can place a task on the node that has it, and will not say so again."""
        session = self.sessions.session(task.node or "")
        if session and task.metadata.uid in session.reports:
            self.term.wake(session.node)

    def _nodes_behind(self, change: Change) -> Iterable[str]:
        view, sessions = self.term.view, self.sessions
        match change.old, change.new:
            case (ContentRevision() as revision, _):
                return view.all(Node) if sessions.secrets.forget(revision.metadata.name) else ()
            case (_, ImagePins() as pins):
                return nodes_using(view, pins)
            case (_, ServiceVersion() as version):
                return view.all(Node) if sessions.fencing.notice(version) else ()
            case _:
                return (node,) if (node := node_of(change)) else ()


def node_of(change: Change) -> str | None:
    obj = change.obj
    if isinstance(obj, Task):
        return obj.node
    return obj.metadata.name if isinstance(obj, Node) else None


def just_placed(change: Change) -> Task | None:
    """The task, if this change gave it a node."""
    old, new = change
    was_pending = isinstance(old, Task) and old.placement is None
    return new if was_pending and isinstance(new, Task) and new.placement else None
