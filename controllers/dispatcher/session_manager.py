"""The open sessions of one term: takes agents' heartbeats, and sends them updates and queries."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from covey.bus.crypto.sealing import NOTICE, Channel, ClusterIdentity, Unreadable
from covey.controllers.dispatcher.clones import CloneGuard
from covey.controllers.dispatcher.fencing import Fencing
from covey.controllers.dispatcher.flow_control import SendWindow
from covey.controllers.dispatcher.node_down import FleetHeartbeats
from covey.controllers.dispatcher.receipt_call import ReceiptCaller
from covey.controllers.dispatcher.secret_delivery import SecretCache
from covey.controllers.dispatcher.session import Session
from covey.controllers.dispatcher.start_gate import StartGate
from covey.controllers.dispatcher.strangers import StrangerLog
from covey.controllers.dispatcher.table_delivery import TableDelivery
from covey.controllers.dispatcher.volume_inventory import VolumeInventory
from covey.controllers.runtime.controller import Term
from covey.schemas import Node, Task
from covey.schemas.objects.node import RemovedNode
from covey.schemas.objects.volume_inventory import VolumeReport
from covey.schemas.protocol import (
    Answer,
    Downward,
    HeartbeatAck,
    LogPage,
    NodeAnswer,
    NodeRequest,
    Ping,
    Rejoin,
    RelayedQuery,
    Report,
    Sync,
    TablePart,
    TaggedUpward,
)

_MOST_OPEN_QUERIES = 10_000


@dataclass(slots=True)
class NodeConnection:
    """The key that holds a node's name, and its sessions."""

    channel: Channel
    public_key: str
    heard: float
    clones: CloneGuard
    session: Session | None = None
    offer: Session | None = None
    """It becomes the session with the agent's first heartbeat, so a replayed join ends none."""


class SessionManager:
    """It opens and seals envelopes, and does no other I/O."""

    def __init__(
        self,
        term: Term[str],
        identity: ClusterIdentity,
        region: str,
        timeout: float,
        fencing: Fencing,
        volumes: VolumeInventory,
        receipts: ReceiptCaller,
        clock: Callable[[], float],
        send: Callable[[str, bytes], None],
    ) -> None:
        self._term, self._clock, self._send = term, clock, send
        self.identity, self.timeout, self.fencing = identity, timeout, fencing
        self.connections: dict[str, NodeConnection] = {}
        self.fleet_heartbeats = FleetHeartbeats(clock, timeout)
        self.strangers = StrangerLog(term.view, clock, timeout)
        self.secrets = SecretCache()
        self.volumes, self.receipts = volumes, receipts
        self._gate = StartGate(term, self, clock)
        self.network = TableDelivery(term.view, region, clock, self._send_table, self.push)
        self._began = clock()
        self._window = SendWindow()
        self._open_queries: dict[tuple[str, str], Callable[[NodeAnswer], None]] = {}

    def session(self, node: str) -> Session | None:
        found = self.connections.get(node)
        return found.session if found and not self.is_removed(found.public_key) else None

    def name_holder(self, node: str) -> NodeConnection | None:
        """None if the name is free, and so takes the join secret to get."""
        found = self._connection(node)
        return found if found and not self.is_removed(found.public_key) else None

    def is_removed(self, public_key: str) -> bool:
        return self._term.view.get(RemovedNode, public_key) is not None

    def last_heard(self, node: str) -> float:
        """A new leader gives every node a fresh timeout."""
        connection = self.connections.get(node)
        return connection.heard if connection else self._began

    def channel_to(self, public_key: str) -> Channel:
        return Channel(self.identity.private_key, bytes.fromhex(public_key))

    def send(self, node: str, message: Downward) -> None:
        if connection := self._connection(node):
            self.send_raw(node, connection.channel.seal(message))

    def send_raw(self, node: str, envelope: bytes) -> None:
        """Sends only while the lease holds: a deposed leader must not speak to agents."""
        if self._term.valid:
            self._send(node, envelope)

    def request_heartbeat(self, session: Session) -> None:
        """Have the node reconciled after its next heartbeat, which comes even if this is lost."""
        if not session.heartbeat_requested:
            session.heartbeat_requested = True
            self.send(session.node, Ping(session=session.id))

    def relay(self, relayed: RelayedQuery, reply: Callable[[NodeAnswer], None]) -> None:
        """Pass a query for logs or `exec` to an agent, so that no node has to open a port."""
        node, queries = relayed.node, self._open_queries
        if (session := self.session(node)) is None:
            reply(LogPage(error=f"node {node} is not connected"))
            return
        if len(queries) == _MOST_OPEN_QUERIES:
            del queries[next(iter(queries))]
        request = NodeRequest(session=session.id, request=uuid.uuid4().hex, query=relayed.query)
        queries[node, request.request] = reply
        self.send(node, request)

    def end_session(self, node: str) -> None:
        """End the session of a node that is down. If it returns, it reports everything afresh."""
        if connection := self.connections.get(node):
            connection.session = None
        self.network.end_session(node)
        self._window.settled(node)

    def push(self, node: str, bulk: bool = False) -> None:
        """Send the node what it is missing, now or when the window has a place for it."""
        session, view = self.session(node), self._term.view
        if session is None or session.in_flight:
            return
        if session.has_had_whole_set and self.network.defers(node):
            return
        if self._window.full and not session.lease_awaits_set(view):
            self._window.queue(node, bulk)
            return
        waiting = session.delivery.problems, session.assignments.held, session.assignments.gated
        if update := session.next_update(
            view, self.fencing, self.secrets, self.network.held_stops, self._gate
        ):
            session.in_flight = update = self.network.send_ahead(node, update)
            self.send(node, update)
            self._window.sent(node, self._clock())
        if (
            session.delivery.problems,
            session.assignments.held,
            session.assignments.gated,
        ) != waiting:
            self._term.wake(node)

    def report_since(self, task: Task, since: float) -> Report | None:
        """What the task's node says of it, if that node has been heard since. If not, it asks."""
        if (session := self.session(task.node or "")) is None:
            return None
        if self.last_heard(session.node) > since and session.has_reported_all:
            return session.reports.get(task.metadata.uid)
        self.send(session.node, Ping(session=session.id))
        return None

    def release_gated(self) -> None:
        """Look again at the nodes whose updates wait for receipts, or for other nodes."""
        held: set[str] = set()
        for node, connection in self.connections.items():
            if session := connection.session:
                if session.assignments.gated or (session.wants_receipts and not session.applied):
                    self.push(node)
                held.update(session.assignments.gated)
        self._gate.forget_except(held)

    def release_fenced(self) -> None:
        """Send the fenced tasks that were held back, once that is safe, and any new `times`."""
        view = self._term.view
        if not self.fencing.all_accounted_for:
            sessions = map(self.session, view.all(Node))
            accounted = all(session and session.accounted_for(view) for session in sessions)
            self.fencing.all_accounted_for = accounted
        for node in self.fencing.nodes_held():
            self.push(node)
        if self.fencing.refresh(view):
            for node in self.connections:
                self.push(node, bulk=True)

    def resend(self) -> None:
        for node in self._window.overdue(self._clock()):
            if (session := self.session(node)) and session.in_flight:
                self.send(node, session.in_flight)
            else:
                self._window.settled(node)
        self._serve_waiting()

    def _send_table(self, node: str, part: TablePart) -> None:
        if self.session(node):
            self.send(node, part)
        else:  # The node was deleted.
            self.network.end_session(node)

    def _serve_waiting(self) -> None:
        for node in self._window.next_in_line():
            self.push(node)

    def receive(self, node: str, envelope: bytes) -> None:
        """Take any message but a join. An agent whose message cannot be read is told to join."""
        connection = self._connection(node)
        try:
            message = connection.channel.open(TaggedUpward, envelope) if connection else None
        except Unreadable:
            message = None
        if connection and isinstance(message, Sync):
            self._sync(node, connection, message)
        elif connection and isinstance(message, Answer | VolumeReport):
            if not (connection.session and connection.session.id == message.session):
                return
            if isinstance(message, VolumeReport):
                self.volumes.heard(node, message.session, message.inventory)
            elif reply := self._open_queries.pop((node, message.request), None):
                reply(message.page)
        else:
            if connection is None and not self._term.view.all(Node):
                self.strangers.note(node)  # Its join, which would say so, is seconds away.
            self.send_raw(node, NOTICE)

    def _connection(self, name: str) -> NodeConnection | None:
        if name not in self.connections and (node := self._term.view.get(Node, name)):
            key, clones = node.status.public_key, CloneGuard(node.status.tenure, self.timeout)
            self.connections[name] = NodeConnection(self.channel_to(key), key, self._began, clones)
        return self.connections.get(name)

    def _sync(self, node: str, connection: NodeConnection, sync: Sync) -> None:
        offer = connection.offer
        fresh = offer if offer and offer.id == sync.session else None
        if fresh:
            last_renewal = max(connection.heard, self.fencing.old_leases_end)
            fresh.silence_before = timedelta(seconds=self._clock() - last_renewal)
            connection.clones.begin(fresh)
            self.volumes.heard(node, fresh.id, fresh.volumes)
            connection.session, connection.offer = fresh, None
        session = self.session(node)
        if session is None or session.id != sync.session:
            self.send(node, Rejoin(session=sync.session))
            return
        before = session.applied, session.has_reported_all
        said = session.conditions, session.network
        if not session.take_heartbeat(sync):
            return
        connection.heard = self._clock()
        self.fleet_heartbeats.heard(connection.heard)
        self.network.heard(node, sync)
        settled = self.network.settled or None
        ack = HeartbeatAck(
            session=session.id, serial=sync.serial, nonce=sync.nonce, settled=settled
        )
        self.send(node, ack)
        if connection.clones.holder_answered():
            self.send(node, Ping(session=session.id))
        has_news = sync.reports or session.receipts or (session.conditions, session.network) != said
        if fresh or has_news or session.heartbeat_requested:
            session.heartbeat_requested = False
            self._term.wake(node)
        if (session.applied, session.has_reported_all) != before:
            self._window.settled(node)
            self.push(node)
            self._serve_waiting()
