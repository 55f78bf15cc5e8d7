"""Decides whether an agent may join as a node, and offers it a session or says why not."""

import asyncio
import hmac
import secrets
from collections import deque
from collections.abc import Awaitable, Callable

import structlog

from covey.bus.crypto.sealing import (
    ANY_CLUSTER,
    CLUSTER,
    NOTICE,
    ClusterIdentity,
    JoinEnvelope,
    Unreadable,
)
from covey.bus.errors import Unavailable
from covey.common.background import wait_for_event
from covey.controllers.dispatcher.clones import CloneGuard, JoinOutcome
from covey.controllers.dispatcher.session import Session
from covey.controllers.dispatcher.session_manager import NodeConnection, SessionManager
from covey.controllers.domain.indexes import TasksByNode
from covey.controllers.runtime.controller import Term
from covey.schemas.names import check_label_key, check_label_value, check_node_name
from covey.schemas.objects.node import Tenure
from covey.schemas.protocol import Join, Ping, Refusal, Welcome

log = structlog.get_logger()

_HEARTBEATS_PER_TIMEOUT = 5
_MOST_QUEUED = 10_000


def _heartbeat_interval(timeout: float, nodes: int) -> float:
    """A large fleet beats three times per timeout instead of five. Agents repeat a missed beat."""
    return timeout / _HEARTBEATS_PER_TIMEOUT * min(max(nodes / 100, 1), 5 / 3)


class Joins:
    """For one term. The refusals are worded for the agent's log."""

    def __init__(
        self, term: Term[str], sessions: SessionManager, clock: Callable[[], float]
    ) -> None:
        self._term, self._sessions, self._clock = term, sessions, clock
        self.secret = sessions.identity.secret
        self._contested: set[str] = set()
        """The nodes that a newcomer has asked to take over."""

    def receive(self, node: str, packed: bytes) -> None:
        sessions, envelope = self._sessions, JoinEnvelope.unpack(packed)
        cluster, key = sessions.identity.cluster, envelope.public_key.hex()
        if envelope.cluster not in (cluster, ANY_CLUSTER):
            sessions.strangers.note(node)
            problem = (
                f"this node belongs to cluster {envelope.cluster.hex()}, but the store holds "
                f"cluster {cluster.hex()}; it is empty or another cluster's"
            )
            sessions.send_raw(node, NOTICE + problem.encode())
            return
        try:
            channel = sessions.channel_to(key)
            join: Join = channel.open(Join, envelope.sealed)
        except Unreadable:
            sessions.send_raw(node, NOTICE + b"the join token is not this cluster's")
            return
        if envelope.cluster == ANY_CLUSTER:
            sessions.send_raw(node, CLUSTER + channel.seal(cluster.hex()))
            return
        sessions.strangers.forget(node)
        holder = sessions.name_holder(node)
        if sessions.is_removed(key):
            refusal = Refusal(nonce=join.nonce, reason=f"node {node} was deleted", removed=True)
            sessions.send_raw(node, channel.seal(refusal))
        elif problem := self._why_refused(node, holder, key, join):
            log.warning("refused a node", node=node, problem=problem)
            sessions.send_raw(node, channel.seal(Refusal(nonce=join.nonce, reason=problem)))
        else:
            if holder is None:
                holder = NodeConnection(
                    channel, key, self._clock(), CloneGuard(None, sessions.timeout)
                )
                sessions.connections[node] = holder
            self._admit(node, holder, join)

    def settle_contests(self) -> None:
        """Admit the newcomers whose wait is over, and update each node's `cloned` condition."""
        for node in list(self._contested):
            connection = self._sessions.connections[node]
            for join in connection.clones.waiting(self._clock()):
                self._contend(node, connection, join)
            session, condition = connection.session, connection.clones.clone_condition()
            if session and session.clone_condition != condition:
                session.clone_condition = condition
                self._term.wake(node)
            if not connection.clones.contested:
                self._contested.remove(node)

    def _why_refused(
        self, node: str, holder: NodeConnection | None, key: str, join: Join
    ) -> str | None:
        if holder and holder.public_key == key:
            return None
        if holder:
            return (
                f"another machine has joined under the name {node}; choose another name, or if "
                f"that one is gone for good, run `covey delete node {node}`"
            )
        if not hmac.compare_digest(join.secret.encode(), self.secret.hex().encode()):
            self._sessions.volumes.refused(node, join.volumes)
            self._sessions.receipts.refused(node)
            return (
                "the join token is not valid; it may have been replaced, so start the agent with "
                "a new invitation from `covey node invite`"
            )
        if not all(task.finished for task in self._term.view.index(TasksByNode)[node].values()):
            return f"a deleted node called {node} may still be running tasks; waiting for those"
        try:
            check_node_name(node)
            for label, value in join.info.labels.items():
                check_label_key(label)
                check_label_value(value)
        except ValueError as error:
            return str(error)
        return None

    def _admit(self, node: str, connection: NodeConnection, join: Join) -> None:
        """For an agent that has the node's key."""
        self._sessions.fencing.remember(join.fence_times)
        offers = (connection.session, connection.offer)
        if repeated := next((each for each in offers if each and each.nonce == join.nonce), None):
            self._welcome(repeated)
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
                tenure = join.claim and Tenure(id=secrets.token_hex(8), place=join.claim.place)
                self._offer(node, connection, join, tenure)
            case JoinOutcome.REFUSE:
                reason = connection.clones.refusal(node, connection.session)
                self._sessions.send(node, Refusal(nonce=join.nonce, reason=reason, cloned=True))
            case JoinOutcome.WAIT if connection.session:
                self._sessions.send(node, Ping(session=connection.session.id))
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
            wants_receipts=self._sessions.receipts.wants_receipts(node),
        )
        connection.clones.offered = connection.offer.id
        self._welcome(connection.offer)

    def _welcome(self, offer: Session) -> None:
        sessions = self._sessions
        welcome = Welcome(
            nonce=offer.nonce,
            session=offer.id,
            heartbeat=_heartbeat_interval(sessions.timeout, len(sessions.connections)),
            era=round(self._term.era_began.timestamp() * 1000),
            tenure=offer.tenure.id if offer.tenure else None,
            wants_receipts=offer.wants_receipts,
        )
        sessions.send(offer.node, welcome)


class NewNodeQueue:
    """Holds new nodes' joins while the join secret is read again, since it may have been rotated.

    A join that is dropped here is sent again by its agent.
    """

    def __init__(self) -> None:
        self._queued: deque[tuple[str, bytes]] = deque(maxlen=_MOST_QUEUED)
        self._arrived = asyncio.Event()

    def add(self, node: str, envelope: bytes) -> None:
        self._queued.append((node, envelope))
        self._arrived.set()

    async def run(
        self, joins: Joins, read_identity: Callable[[], Awaitable[ClusterIdentity]]
    ) -> None:
        self._queued.clear()
        while True:
            await wait_for_event(self._arrived, None)
            queued = list(self._queued)
            self._queued.clear()
            try:
                joins.secret = (await read_identity()).secret
            except Unavailable:
                continue
            for count, (node, envelope) in enumerate(queued, start=1):
                joins.receive(node, envelope)
                if count % 100 == 0:
                    await asyncio.sleep(0)
