"""The agents' sessions during one term. It opens and seals envelopes, and does no other I/O."""

import hmac
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import structlog

from covey.bus.cache.view import View
from covey.bus.crypto.sealing import (
    ANY_CLUSTER,
    CLUSTER,
    JOIN,
    NOTICE,
    Channel,
    ClusterIdentity,
    JoinEnvelope,
    Unreadable,
)
from covey.controllers.dispatcher.clones import CloneGuard, JoinOutcome
from covey.controllers.dispatcher.fencing import Fencing, fence_times
from covey.controllers.dispatcher.flow_control import SendWindow
from covey.controllers.dispatcher.node_down import FleetHeartbeats
from covey.controllers.dispatcher.objections import (
    NOT_INVITED,
    another_cluster,
    name_taken,
    objection_to_new,
)
from covey.controllers.dispatcher.secret_delivery import SecretCache
from covey.controllers.dispatcher.session import Session
from covey.controllers.dispatcher.strangers import StrangerLog
from covey.controllers.dispatcher.volume_inventory import VolumeInventory
from covey.schemas import Node
from covey.schemas.objects.node import RemovedNode, Tenure
from covey.schemas.objects.volume_inventory import VolumeReport
from covey.schemas.protocol import (
    Answer,
    Downward,
    HeartbeatAck,
    Join,
    Ping,
    Refusal,
    Rejoin,
    Sync,
    TaggedUpward,
    Welcome,
)

log = structlog.get_logger()

HEARTBEATS_PER_TIMEOUT = 5


def heartbeat_interval(heartbeat: float, nodes: int) -> float:
    """A large fleet beats three times per timeout instead of five. Agents repeat a missed beat."""
    return heartbeat * min(max(nodes / 100, 1), 5 / 3)


@dataclass(slots=True)
class NodeConnection:
    """What is known of one node."""

    channel: Channel
    public_key: str
    heard: float
    clones: CloneGuard
    session: Session | None = None
    offer: Session | None = None
    """It becomes the session with the agent's first heartbeat, so a replayed join ends none."""


class SessionManager:
    def __init__(
        self,
        identity: ClusterIdentity,
        heartbeat: float,
        *,
        view: Callable[[], View],
        clock: Callable[[], float],
        send: Callable[[str, bytes], None],
        wake: Callable[[str], None],
        heard_answer: Callable[[str, Answer], None],
        old_leases_end: float = float("-inf"),
        era: int | None = None,
    ) -> None:
        self._era = era
        self._identity = identity
        self.join_secret = identity.secret
        self._heartbeat = heartbeat
        self._view, self._clock, self._send = view, clock, send
        self._wake, self._heard_answer = wake, heard_answer
        self._began = clock()
        self._timeout = heartbeat * HEARTBEATS_PER_TIMEOUT
        self.fencing = Fencing(clock, old_leases_end)
        era_began = datetime.fromtimestamp((era or 0) / 1000, UTC)
        self.fencing.remember(fence_times(view(), since=era_began))
        self.fleet_heartbeats = FleetHeartbeats(self._timeout)
        self.strangers = StrangerLog(view(), clock, self._timeout)
        self._contested: set[str] = set()
        """The nodes that a newcomer has asked to take over."""
        self.secrets = SecretCache()
        self.volumes = VolumeInventory()
        self.connections: dict[str, NodeConnection] = {}
        self._window = SendWindow()

    def session(self, node: str) -> Session | None:
        connection = self.connections.get(node)
        return (
            connection.session
            if connection and not self.is_removed(connection.public_key)
            else None
        )

    def knows(self, node: str) -> bool:
        """Whether a key holds this name, so that the join secret has no say in it."""
        connection = self.connection(node)
        return connection is not None and not self.is_removed(connection.public_key)

    def is_removed(self, public_key: str) -> bool:
        return self._view().get(RemovedNode, public_key) is not None

    def last_heard(self, node: str) -> float:
        """A new leader gives every node a fresh timeout."""
        connection = self.connections.get(node)
        return connection.heard if connection else self._began

    def send(self, node: str, message: Downward) -> None:
        if connection := self.connection(node):
            self._send(node, connection.channel.seal(message))

    def request_heartbeat(self, session: Session) -> None:
        """The node's next heartbeat counts as news. If the ping is lost, that comes in any case."""
        if not session.heartbeat_requested:
            session.heartbeat_requested = True
            self.send(session.node, Ping(session=session.id))

    def end_session(self, node: str) -> None:
        """End the session of a node that is down. If it returns, it reports everything afresh."""
        if connection := self.connections.get(node):
            connection.session = None
        self._window.settled(node)

    def push(self, node: str, bulk: bool = False) -> None:
        """Send the node what it is missing, now or when its turn comes."""
        session = self.session(node)
        if session is None or session.in_flight:
            return
        if self._window.full and not session.lease_awaits_set(self._view()):
            self._window.queue(node, bulk)
            return
        waiting = session.delivery.problems, session.assignments.held
        if update := session.next_update(self._view(), self.fencing):
            self.send(node, update)
            self._window.sent(node, self._clock())
        if (session.delivery.problems, session.assignments.held) != waiting:
            self._wake(node)

    def release_fenced(self) -> None:
        """Send the fenced tasks that were held back, once that is safe, and any new `times`."""
        view = self._view()
        if not self.fencing.all_accounted_for:
            sessions = map(self.session, view.all(Node))
            accounted = all(session and session.accounted_for(view) for session in sessions)
            self.fencing.all_accounted_for = accounted
        for node in self.fencing.nodes_held():
            self.push(node)
        if self.fencing.refresh(view):
            for node in self.connections:
                self.push(node, bulk=True)

    def settle_contests(self) -> None:
        """Let in the newcomers whose wait is over, and keep each node's clash up to date."""
        for node in list(self._contested):
            connection = self.connections[node]
            for join in connection.clones.waiting(self._clock()):
                self._contend(node, connection, join)
            clone_condition = connection.clones.clone_condition()
            if connection.session and connection.session.clone_condition != clone_condition:
                connection.session.clone_condition = clone_condition
                self._wake(node)
            if not connection.clones.contested:
                self._contested.remove(node)

    def resend(self) -> None:
        for node in self._window.overdue(self._clock()):
            if (session := self.session(node)) and session.in_flight:
                self.send(node, session.in_flight)
            else:
                self._window.settled(node)
        self._serve_waiting()

    def _serve_waiting(self) -> None:
        for node in self._window.next_in_line():
            self.push(node)

    def receive(self, node: str, envelope: bytes) -> None:
        if envelope.startswith(JOIN):
            self._join(node, JoinEnvelope.unpack(envelope))
            return
        connection = self.connection(node)
        try:
            message = connection.channel.open(TaggedUpward, envelope) if connection else None
        except Unreadable:
            message = None
        if connection and isinstance(message, Sync):
            self._sync(node, connection, message)
        elif connection and isinstance(message, Answer):
            if connection.session and connection.session.id == message.session:
                self._heard_answer(node, message)
        elif connection and isinstance(message, VolumeReport):
            if connection.session and connection.session.id == message.session:
                self.volumes.heard(node, message.session, message.inventory)
        else:
            if connection is None and not self._view().all(Node):
                self.strangers.note(node)  # Its join, which would say so, is seconds away.
            self._send(node, NOTICE)

    def connection(self, name: str) -> NodeConnection | None:
        if name not in self.connections and (node := self._view().get(Node, name)):
            key = node.status.public_key
            channel = Channel(self._identity.private_key, bytes.fromhex(key))
            clones = CloneGuard(node.status.tenure, self._timeout)
            self.connections[name] = NodeConnection(channel, key, self._began, clones)
        return self.connections.get(name)

    def _join(self, node: str, envelope: JoinEnvelope) -> None:
        if envelope.cluster not in (self._identity.cluster, ANY_CLUSTER):
            self.strangers.note(node)
            problem = another_cluster(envelope.cluster, self._identity.cluster)
            self._send(node, NOTICE + problem.encode())
            return
        try:
            channel = Channel(self._identity.private_key, envelope.public_key)
            join: Join = channel.open(Join, envelope.sealed)
        except Unreadable:
            self._send(node, NOTICE + b"the join token is not this cluster's")
            return
        if envelope.cluster == ANY_CLUSTER:
            self._send(node, CLUSTER + channel.seal(self._identity.cluster.hex()))
            return
        self.strangers.forget(node)
        key, connection = envelope.public_key.hex(), self.connection(node)
        if self.is_removed(key):
            refusal = Refusal(nonce=join.nonce, reason=f"node {node} was deleted", removed=True)
            self._send(node, channel.seal(refusal))
            return
        vacated = connection is not None and self.is_removed(connection.public_key)
        connection = None if vacated else connection
        if problem := self._objection(node, connection, key, join):
            log.warning("refused a node", node=node, problem=problem)
            self._send(node, channel.seal(Refusal(nonce=join.nonce, reason=problem)))
            return
        connection = connection or NodeConnection(
            channel, key, self._clock(), CloneGuard(None, self._timeout)
        )
        self.connections[node] = connection
        self.fencing.remember(join.fence_times)
        offer = next(
            (s for s in (connection.session, connection.offer) if s and s.nonce == join.nonce), None
        )
        if offer:
            self._welcome(offer)
        elif connection.clones.is_holder(join):
            self._offer(node, connection, join, connection.clones.tenure)
        else:
            connection.clones.contend(join, self._clock())
            self._contested.add(node)
            self._contend(node, connection, join)

    def _contend(self, node: str, connection: NodeConnection, join: Join) -> None:
        """For an agent that has the node's key, but is not the one that was last heard."""
        match connection.clones.decide(join, connection.session, connection.heard, self._clock()):
            case JoinOutcome.ADMIT:
                claim = join.claim
                tenure = claim and Tenure(id=secrets.token_hex(8), place=claim.place)
                self._offer(node, connection, join, tenure)
            case JoinOutcome.REFUSE:
                reason = connection.clones.refusal(node, connection.session)
                self.send(node, Refusal(nonce=join.nonce, reason=reason, cloned=True))
            case JoinOutcome.WAIT if connection.session:
                self.send(node, Ping(session=connection.session.id))
            case JoinOutcome.WAIT:
                pass  # The holder was asked to join when this term began.

    def _offer(
        self, node: str, connection: NodeConnection, join: Join, tenure: Tenure | None
    ) -> None:
        connection.offer = Session(
            secrets.token_hex(12),
            node,
            join.nonce,
            connection.public_key,
            join.info,
            tenure=tenure,
            was_refused=join.claim is not None and join.claim.refused,
            fence_times=join.fence_times,
            volumes=join.volumes,
            secrets=self.secrets,
        )
        connection.clones.offered = connection.offer.id
        self._welcome(connection.offer)

    def _welcome(self, offer: Session) -> None:
        welcome = Welcome(
            nonce=offer.nonce,
            session=offer.id,
            heartbeat=heartbeat_interval(self._heartbeat, len(self.connections)),
            era=self._era,
            tenure=offer.tenure.id if offer.tenure else None,
        )
        self.send(offer.node, welcome)

    def _objection(
        self, node: str, connection: NodeConnection | None, key: str, join: Join
    ) -> str | None:
        if connection:
            return None if connection.public_key == key else name_taken(node)
        if not hmac.compare_digest(join.secret.encode(), self.join_secret.hex().encode()):
            self.volumes.refused(node, join.volumes)
            return NOT_INVITED
        return objection_to_new(self._view(), node, join.info)

    def _sync(self, node: str, connection: NodeConnection, sync: Sync) -> None:
        fresh = (
            connection.offer if connection.offer and connection.offer.id == sync.session else None
        )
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
        before, conditions = (session.applied, session.has_reported_all), session.conditions
        if not session.take_heartbeat(sync):
            return
        connection.heard = self._clock()
        self.fleet_heartbeats.heard(connection.heard)
        self.send(node, HeartbeatAck(session=session.id, serial=sync.serial, nonce=sync.nonce))
        if connection.clones.holder_answered():
            self.send(node, Ping(session=session.id))
        if fresh or sync.reports or session.heartbeat_requested or session.conditions != conditions:
            session.heartbeat_requested = False
            self._wake(node)
        if (session.applied, session.has_reported_all) != before:
            self._window.settled(node)
            self.push(node)
            self._serve_waiting()
