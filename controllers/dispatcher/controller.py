"""The dispatcher's I/O: connects each term's `Leader` to NATS and timers. Keys are node names."""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterable

from covey.bus.backup.restore import RESTORED_AT
from covey.bus.cache.view import Change, View
from covey.bus.connection import Bus
from covey.bus.crypto.keyring import Keyring
from covey.bus.crypto.sealing import JOIN, TOKEN, ClusterIdentity, JoinToken
from covey.bus.messaging import subjects
from covey.bus.messaging.client import Message, Messenger
from covey.bus.store.side_hash import cluster_identity
from covey.common.background import first_to_end, wait_for_event
from covey.controllers.dispatcher import network_table, volume_inventory
from covey.controllers.dispatcher.joins import NewNodeQueue
from covey.controllers.dispatcher.leader import Leader, just_placed, node_of
from covey.controllers.dispatcher.node_down import BusCheck
from covey.controllers.domain.indexes import TasksByNode
from covey.controllers.runtime.controller import Controller, Term
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.runtime.wiring import Wiring
from covey.controllers.settings import ControllerSettings
from covey.schemas import Job, Node, Run, ServiceVersion, Task
from covey.schemas.base import from_json, to_json
from covey.schemas.objects.node import RemovedNode
from covey.schemas.objects.receipts import ReceiptCall
from covey.schemas.objects.secrets import ContentRevision, HeldKeys
from covey.schemas.objects.service import ImagePins
from covey.schemas.objects.strangers import Strangers
from covey.schemas.protocol import RelayedQuery


class Dispatcher(Controller[str]):
    name = "dispatcher"
    watches = (
        Node,
        RemovedNode,
        Task,
        ServiceVersion,
        ImagePins,
        ContentRevision,
        HeldKeys,
        Strangers,
        Job,
        Run,
        ReceiptCall,
        *network_table.WATCHES,
        *volume_inventory.WATCHES,
    )

    def __init__(self, settings: ControllerSettings, bus: Bus) -> None:
        self._settings, self._bus = settings, bus
        self._keyring = Keyring(settings.secrets_key, "the dispatcher")
        self._region = region = settings.region
        self._timeout = settings.node_timeout.total_seconds()
        # Heartbeats have their own connection, so that a burst of commits cannot delay them.
        self._messenger = Messenger(settings.nats_url, "dispatcher-sessions", settings.ca_file)
        self._messenger.subscribe(subjects.to_dispatcher(region, "*"), self._from_node)
        self._messenger.subscribe(subjects.node_queries(region), self._from_api)
        self._echo_subject = subjects.echo(region, uuid.uuid4().hex)
        self._echo_seconds = min(0.25, self._timeout / 10)
        self._bus_check = bus_check = BusCheck(time.monotonic, self._timeout)
        self._messenger.subscribe(
            self._echo_subject, lambda echo: bus_check.heard(float(echo.data))
        )
        self._messenger.on_connect += bus_check.reconnected, self._send_echo
        self._new_nodes = NewNodeQueue()
        self.leader: Leader | None = None
        """That of the latest term, which may be over."""

    def keys(self, view: View) -> Iterable[str]:
        return view.all(Node).keys() | view.index(TasksByNode).groups.keys()

    def wiring(self) -> Wiring[str]:
        return Wiring[str]().for_(Node).watches(Task, keys=_node_to_reconcile)

    def reconcile(self, view: View, key: str, moment: Moment) -> Decision:
        assert self.leader, "keys are reconciled only once `lead` has started"
        return self.leader.reconcile(view, key, moment)

    async def attend(self) -> None:
        await first_to_end(self._messenger.run(), _every(self._echo_seconds, self._send_echo))

    async def prepare(self) -> None:
        while not self._bus_check.healthy:  # noqa: ASYNC110
            await asyncio.sleep(self._echo_seconds / 5)

    async def lead(self, term: Term[str], started: Callable[[], None]) -> None:
        identity, restored = await self._identity(), await self._bus.private(RESTORED_AT)
        self.leader = leader = Leader(
            term,
            self._settings,
            identity,
            keyring=self._keyring,
            bus_check=self._bus_check,
            clock=time.monotonic,
            send=self._to_node,
            restored_ms=int(restored) if restored else None,
            previous=self.leader,
        )
        started()
        sessions = leader.sessions
        await first_to_end(
            _deliver_table(leader),
            _push_updates(leader),
            _every(min(0.5, self._timeout / 10), leader.tick),
            self._new_nodes.run(leader.joins, self._identity),
            sessions.volumes.send_orders(sessions.send),
            sessions.secrets.load(term, self._bus.private, self._keyring, sessions.push),
        )

    async def _identity(self) -> ClusterIdentity:
        return await cluster_identity(self._bus, self._settings.cluster_seed)

    def _send_echo(self) -> None:
        self._messenger.send(self._echo_subject, repr(time.monotonic()).encode())

    def _to_node(self, node: str, envelope: bytes) -> None:
        self._messenger.send(subjects.to_node(self._region, node), envelope)

    def _from_node(self, message: Message) -> None:
        leader, node, data = self.leader, subjects.node_of(message.subject), message.data
        if not (leader and leader.term.valid):
            return
        if data == TOKEN:
            # Never the store's own token, so that a rotation still keeps machines out.
            if (seed := self._settings.cluster_seed) and self._settings.share_join_token:
                self._to_node(node, TOKEN + str(JoinToken.from_seed(seed)).encode())
        elif data.startswith(JOIN) and not leader.sessions.name_holder(node):
            self._new_nodes.add(node, data)
        else:
            leader.receive(node, data)

    def _from_api(self, message: Message) -> None:
        if self.leader and self.leader.term.valid:
            send, reply_to = self._messenger.send, message.reply
            query = from_json(RelayedQuery, message.data)
            self.leader.sessions.relay(query, lambda answer: send(reply_to, to_json(answer)))


def _node_to_reconcile(view: View, change: Change) -> Iterable[str]:
    if (name := node_of(change)) is None:
        return ()
    placed = just_placed(change)
    if placed and not placed.staged and (node := view.get(Node, name)) and node.open:
        return ()  # There is nothing to record until the node reports.
    return (name,)


async def _every(seconds: float, action: Callable[[], None]) -> None:
    while True:
        action()
        await asyncio.sleep(seconds)


async def _deliver_table(leader: Leader) -> None:
    network, due = leader.sessions.network, asyncio.Event()
    network.wake = due.set
    leader.term.listen(lambda _: due.set())
    while True:
        await wait_for_event(due, network.run())


async def _push_updates(leader: Leader) -> None:
    batcher, changed = leader.batcher, asyncio.Event()
    leader.term.listen(lambda _: changed.set())
    while True:
        for count, (node, bulk) in enumerate(batcher.take_due(time.monotonic()), start=1):
            leader.sessions.push(node, bulk)
            if count % 100 == 0:
                await asyncio.sleep(0)
        await wait_for_event(changed, batcher.wait(time.monotonic()))
