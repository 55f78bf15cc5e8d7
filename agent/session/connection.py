"""Carries a session over NATS, encrypted, and answers the dispatcher's requests."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import structlog

from covey.agent.drivers.shared.leases import lease_clock
from covey.agent.exec.registry import Executions
from covey.agent.node.identity import Identity
from covey.agent.node.volumes import LocalVolumes
from covey.agent.session.network import Network
from covey.agent.session.state import Session
from covey.agent.session.workload import Workload
from covey.bus.crypto.sealing import (
    ANY_CLUSTER,
    CLUSTER,
    NOTICE,
    Channel,
    JoinEnvelope,
    Unreadable,
    public_key_of,
)
from covey.bus.messaging import subjects
from covey.bus.messaging.client import Message, Messenger
from covey.common.background import cancel, wait_for_event
from covey.schemas import CoveyError
from covey.schemas.api.exec import ExecQuery
from covey.schemas.api.network import NetworkQuery
from covey.schemas.objects.node import Condition
from covey.schemas.objects.volume_inventory import VolumeOrders, VolumeReport
from covey.schemas.protocol import (
    Answer,
    Downward,
    Join,
    LogPage,
    NodeInfo,
    NodeRequest,
    Refusal,
    Report,
    Sync,
    TaggedDownward,
    Welcome,
)

log = structlog.get_logger()


class DispatcherClient:
    """Create it before the messenger runs, and keep `run` going."""

    def __init__(
        self,
        messenger: Messenger,
        region: str,
        identity: Identity,
        info: NodeInfo,
        workload: Workload,
        on_joined: Callable[[], None] = lambda: None,
        on_removed: Callable[[], None] = lambda: None,
        place: str = "",
        volumes: LocalVolumes | None = None,
        network: Network | None = None,
    ) -> None:
        private_key, token = bytes.fromhex(identity.private_key), identity.token
        self._messenger, self._workload, self._on_joined = messenger, workload, on_joined
        self._on_removed, self._removed_before = on_removed, identity.removed
        self._volumes, self._network = volumes, network
        self._subject = subjects.to_dispatcher(region, identity.node)
        self._channel = Channel(private_key, token.public_key)
        self._public_key = public_key_of(private_key)
        self.cluster = token.cluster
        self._pinned = token.cluster != ANY_CLUSTER
        self._session = Session(info, token.secret.hex(), workload, lease_clock, place, network)
        self._wake = asyncio.Event()
        self._executions = Executions(workload)
        self._answering: set[asyncio.Task[None]] = set()
        self._refusal: str | None = None
        self._unanswered = 0
        messenger.subscribe(subjects.to_node(region, identity.node), self._receive)
        messenger.on_connect.append(self._reconnected)

    def unready(self) -> str | None:
        if self._session.removed:
            return "this node was deleted from the cluster"
        if not self._messenger.connected.is_set():
            return "cannot reach NATS"
        return self._refusal or "waiting for the dispatcher" if self._session.joining else None

    def report(self, report: Report) -> None:
        self._session.report(report)
        self._wake.set()

    def set_conditions(self, conditions: tuple[Condition, ...]) -> None:
        self._session.set_conditions(conditions)
        self._wake.set()

    def network_changed(self) -> None:
        self._session.network_changed()
        self._wake.set()

    async def run(self) -> None:
        if self._removed_before:
            self._session.leave()
            self._on_removed()
        try:
            while True:
                for message in self._session.poll():
                    self._messenger.send(self._subject, self._sealed(message))
                    self._unanswered += 1
                wait = None if self._session.removed else self._session.due - lease_clock()
                await wait_for_event(self._wake, wait)
        finally:
            await cancel(*self._answering)
            await self._executions.close()

    def _sealed(self, message: Join | Sync) -> bytes:
        if isinstance(message, Sync):
            return self._channel.seal(message)
        join = replace(message, volumes=self._volumes.inventory() if self._volumes else None)
        return JoinEnvelope(self._public_key, self.cluster, self._channel.seal(join)).pack()

    def _reconnected(self) -> None:
        self._session.reconnected()
        self._wake.set()

    def _receive(self, envelope: Message) -> None:
        if self._session.removed or self._removed_before:
            return
        self._wake.set()
        if envelope.data.startswith(CLUSTER):
            self._learn_cluster(envelope.data[1:])
            return
        if envelope.data.startswith(NOTICE):
            self._take_notice(envelope.data[1:500].decode(errors="replace"))
            return
        try:
            message: Downward = self._channel.open(TaggedDownward, envelope.data)
        except Unreadable:
            return  # Sealed for another machine that claims this name.
        self._unanswered = 0
        if self.cluster == ANY_CLUSTER:
            return  # A session must not begin before the node knows its cluster.
        if isinstance(message, Refusal):
            self._take_refusal(message)
        elif isinstance(message, VolumeOrders):
            if self._volumes and message.session == self._session.id:
                self._volumes.follow(message)
                report = VolumeReport(session=message.session, inventory=self._volumes.inventory())
                self._messenger.send(self._subject, self._channel.seal(report))
        elif isinstance(message, NodeRequest):
            if message.session == self._session.id:
                answering = asyncio.create_task(self._answer(message))
                self._answering.add(answering)
                answering.add_done_callback(self._answering.discard)
        else:
            before = self._session.id
            self._session.receive(message)
            if isinstance(message, Welcome) and self._session.id != before:
                self._refusal, self._pinned = None, True
                self._on_joined()

    def _take_notice(self, text: str) -> None:
        # Any node can provoke one by sending rubbish in this node's name, so a notice counts
        # only once a heartbeat has gone unanswered.
        if self._session.joining or self._unanswered > 1:
            if not self._pinned:
                self.cluster = ANY_CLUSTER
            self._session.join()
            self._note_refusal(text)

    def _learn_cluster(self, sealed: bytes) -> None:
        if self.cluster == ANY_CLUSTER:
            with suppress(Unreadable):
                self.cluster = bytes.fromhex(self._channel.open(str, sealed))
                self._session.reconnected()

    def _take_refusal(self, refusal: Refusal) -> None:
        if not self._session.answers_join(refusal):
            return
        self._session.receive(refusal)
        if self._session.removed:
            self._on_removed()
        else:
            self._note_refusal(refusal.reason)

    def _note_refusal(self, reason: str) -> None:
        if reason and reason != self._refusal:
            self._refusal = reason
            log.error("cannot join; running tasks are kept", reason=reason)

    async def _answer(self, request: NodeRequest) -> None:
        try:
            if isinstance(request.query, ExecQuery):
                page = await self._executions.answer(request.query)
            elif isinstance(request.query, NetworkQuery):
                if self._network is None:
                    raise CoveyError("it has no network")
                page = await self._network.check(request.query)
            else:
                page = await self._workload.read_logs(request.query)
        except CoveyError as error:
            page = LogPage(error=str(error))
        reply = Answer(session=request.session, request=request.request, page=page)
        self._messenger.send(self._subject, self._channel.seal(reply))
