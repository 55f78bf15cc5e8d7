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
from covey.controllers.dispatcher.clones import Claims, Verdict
from covey.controllers.dispatcher.fencing import Fencing, fence_times
from covey.controllers.dispatcher.flow_control import SendWindow
from covey.controllers.dispatcher.node_down import Company
from covey.controllers.dispatcher.objections import (
    NOT_INVITED,
    another_cluster,
    name_taken,
    objection_to_new,
)
from covey.controllers.dispatcher.secret_delivery import Values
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


def stretched(heartbeat: float, nodes: int) -> float:
    """A large fleet beats three times per timeout instead of five. Agents repeat a missed beat."""
    return heartbeat * min(max(nodes / 100, 1), 5 / 3)


@dataclass(slots=True)
class NodeConnection:
    """What is known of one node."""

    channel: Channel
    public_key: str
    heard: float
    claims: Claims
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
        heard_news: Callable[[str], None],
        heard_answer: Callable[[str, Answer], None],
        old_leases_end: float = float("-inf"),
        era: int | None = None,
    ) -> None:
        self._era = era
        self._identity = identity
        self.join_secret = identity.secret
        self._heartbeat = heartbeat
        self._view, self._clock, self._send = view, clock, send
        self._heard_news, self._heard_answer = heard_news, heard_answer
        self._began = clock()
        self._timeout = heartbeat * HEARTBEATS_PER_TIMEOUT
        self.fencing = Fencing(clock, old_leases_end)
        era_began = datetime.fromtimestamp((era or 0) / 1000, UTC)
        self.fencing.recall(fence_times(view(), since=era_began))
        self.company = Company(self._timeout)
        self.strangers = StrangerLog(view(), clock, self._timeout)
        self._contested: set[str] = set()
        """The nodes that a newcomer has asked to take over."""
        self.values = Values()
        self.stocktaking = VolumeInventory()
        self._lines: dict[str, NodeConnection] = {}
        self._traffic = SendWindow()

    def session(self, node: str) -> Session | None:
        line = self._lines.get(node)
        return line.session if line and not self._removed(line.public_key) else None

    def knows(self, node: str) -> bool:
        """Whether a key holds this name, so that the join secret has no say in it."""
        line = self._line(node)
        return line is not None and not self._removed(line.public_key)

    def _removed(self, public_key: str) -> bool:
        return self._view().get(RemovedNode, public_key) is not None

    def last_heard(self, node: str) -> float:
        """A new leader gives every node a fresh timeout."""
        line = self._lines.get(node)
        return line.heard if line else self._began

    def tell(self, node: str, message: Downward) -> None:
        if line := self._line(node):
            self._send(node, line.channel.seal(message))

    def ask_for_word(self, session: Session) -> None:
        """The node's next heartbeat counts as news. If the ping is lost, that comes in any case."""
        if not session.word_awaited:
            session.word_awaited = True
            self.tell(session.node, Ping(session=session.id))

    def hang_up(self, node: str) -> None:
        """End the session of a node that is down. If it returns, it reports everything afresh."""
        if line := self._lines.get(node):
            line.session = None
        self._traffic.settled(node)

    def push(self, node: str, bulk: bool = False) -> None:
        """Send the node what it is missing, now or when its turn comes."""
        session = self.session(node)
        if session is None or session.in_flight:
            return
        if self._traffic.full and not session.lease_awaits_set(self._view()):
            self._traffic.queue(node, bulk)
            return
        waiting = session.delivery.withheld, session.assignments.held
        if update := session.advance(self._view(), self.fencing):
            self.tell(node, update)
            self._traffic.sent(node, self._clock())
        if (session.delivery.withheld, session.assignments.held) != waiting:
            self._heard_news(node)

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
            for node in self._lines:
                self.push(node, bulk=True)

    def settle_claims(self) -> None:
        """Let in the newcomers whose wait is over, and keep each node's clash up to date."""
        for node in list(self._contested):
            line = self._lines[node]
            for join in line.claims.waiting(self._clock()):
                self._judge(node, line, join)
            clash = line.claims.clash()
            if line.session and line.session.clash != clash:
                line.session.clash = clash
                self._heard_news(node)
            if not line.claims.contested:
                self._contested.remove(node)

    def resend(self) -> None:
        for node in self._traffic.overdue(self._clock()):
            if (session := self.session(node)) and session.in_flight:
                self.tell(node, session.in_flight)
            else:
                self._traffic.settled(node)
        self._serve_waiting()

    def _serve_waiting(self) -> None:
        for node in self._traffic.turns():
            self.push(node)

    def receive(self, node: str, envelope: bytes) -> None:
        if envelope.startswith(JOIN):
            self._join(node, JoinEnvelope.unpack(envelope))
            return
        line = self._line(node)
        try:
            message = line.channel.open(TaggedUpward, envelope) if line else None
        except Unreadable:
            message = None
        if line and isinstance(message, Sync):
            self._sync(node, line, message)
        elif line and isinstance(message, Answer):
            if line.session and line.session.id == message.session:
                self._heard_answer(node, message)
        elif line and isinstance(message, VolumeReport):
            if line.session and line.session.id == message.session:
                self.stocktaking.heard(node, message.session, message.inventory)
        else:
            if line is None and not self._view().all(Node):
                self.strangers.note(node)  # Its join, which would say so, is seconds away.
            self._send(node, NOTICE)

    def _line(self, name: str) -> NodeConnection | None:
        if name not in self._lines and (node := self._view().get(Node, name)):
            key = node.status.public_key
            channel = Channel(self._identity.private_key, bytes.fromhex(key))
            claims = Claims(node.status.tenure, self._timeout)
            self._lines[name] = NodeConnection(channel, key, self._began, claims)
        return self._lines.get(name)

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
        key, line = envelope.public_key.hex(), self._line(node)
        if self._removed(key):
            refusal = Refusal(nonce=join.nonce, reason=f"node {node} was deleted", removed=True)
            self._send(node, channel.seal(refusal))
            return
        vacated = line is not None and self._removed(line.public_key)
        line = None if vacated else line
        if problem := self._objection(node, line, key, join):
            log.warning("refused a node", node=node, problem=problem)
            self._send(node, channel.seal(Refusal(nonce=join.nonce, reason=problem)))
            return
        line = line or NodeConnection(channel, key, self._clock(), Claims(None, self._timeout))
        self._lines[node] = line
        self.fencing.recall(join.fence_times)
        offer = next((s for s in (line.session, line.offer) if s and s.nonce == join.nonce), None)
        if offer:
            self._welcome(offer)
        elif line.claims.is_holder(join):
            self._offer(node, line, join, line.claims.tenure)
        else:
            line.claims.knock(join, self._clock())
            self._contested.add(node)
            self._judge(node, line, join)

    def _judge(self, node: str, line: NodeConnection, join: Join) -> None:
        """For an agent that has the node's key, but is not the one that was last heard."""
        match line.claims.judge(join, line.session, line.heard, self._clock()):
            case Verdict.ADMIT:
                claim = join.claim
                tenure = claim and Tenure(id=secrets.token_hex(8), place=claim.place)
                self._offer(node, line, join, tenure)
            case Verdict.REFUSE:
                reason = line.claims.refusal(node, line.session)
                self.tell(node, Refusal(nonce=join.nonce, reason=reason, cloned=True))
            case Verdict.WAIT if line.session:
                self.tell(node, Ping(session=line.session.id))
            case Verdict.WAIT:
                pass  # The holder was asked to join when this term began.

    def _offer(self, node: str, line: NodeConnection, join: Join, tenure: Tenure | None) -> None:
        line.offer = Session(
            secrets.token_hex(12),
            node,
            join.nonce,
            line.public_key,
            join.info,
            tenure=tenure,
            was_refused=join.claim is not None and join.claim.refused,
            fence_times=join.fence_times,
            volumes=join.volumes,
            values=self.values,
        )
        line.claims.offered = line.offer.id
        self._welcome(line.offer)

    def _welcome(self, offer: Session) -> None:
        welcome = Welcome(
            nonce=offer.nonce,
            session=offer.id,
            heartbeat=stretched(self._heartbeat, len(self._lines)),
            era=self._era,
            tenure=offer.tenure.id if offer.tenure else None,
        )
        self.tell(offer.node, welcome)

    def _objection(
        self, node: str, line: NodeConnection | None, key: str, join: Join
    ) -> str | None:
        if line:
            return None if line.public_key == key else name_taken(node)
        if not hmac.compare_digest(join.secret.encode(), self.join_secret.hex().encode()):
            self.stocktaking.refused(node, join.volumes)
            return NOT_INVITED
        return objection_to_new(self._view(), node, join.info)

    def _sync(self, node: str, line: NodeConnection, sync: Sync) -> None:
        fresh = line.offer if line.offer and line.offer.id == sync.session else None
        if fresh:
            last_renewal = max(line.heard, self.fencing.old_leases_end)
            fresh.silence_before = timedelta(seconds=self._clock() - last_renewal)
            line.claims.begin(fresh)
            self.stocktaking.heard(node, fresh.id, fresh.volumes)
            line.session, line.offer = fresh, None
        session = self.session(node)
        if session is None or session.id != sync.session:
            self.tell(node, Rejoin(session=sync.session))
            return
        before, conditions = (session.applied, session.informed), session.conditions
        if not session.hear(sync):
            return
        line.heard = self._clock()
        self.company.heard(line.heard)
        self.tell(node, HeartbeatAck(session=session.id, serial=sync.serial, nonce=sync.nonce))
        if line.claims.holder_spoke():
            self.tell(node, Ping(session=session.id))
        if fresh or sync.reports or session.word_awaited or session.conditions != conditions:
            session.word_awaited = False
            self._heard_news(node)
        if (session.applied, session.informed) != before:
            self._traffic.settled(node)
            self.push(node)
            self._serve_waiting()
