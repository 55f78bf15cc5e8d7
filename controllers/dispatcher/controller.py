"""Wires the switchboard to NATS and to the controller runtime. Its key is a node's name."""

import asyncio
import time
from collections.abc import Callable, Iterable
from datetime import timedelta

from covey.bus.backup.restore import RESTORED_AT
from covey.bus.cache.view import Change, View
from covey.bus.connection import Bus
from covey.bus.crypto.keyring import Keyring
from covey.bus.crypto.sealing import TOKEN, ClusterIdentity, JoinToken
from covey.bus.errors import Unavailable
from covey.bus.messaging import subjects
from covey.bus.messaging.client import Message, Messenger
from covey.bus.store.side_hash import cluster_identity
from covey.common.background import first_to_end, wait_for_event
from covey.controllers.dispatcher import volume_inventory
from covey.controllers.dispatcher.admission import Admission
from covey.controllers.dispatcher.bus_check import BusCheck
from covey.controllers.dispatcher.flow_control import UpdateBatcher, ends_burst
from covey.controllers.dispatcher.image_pins import nodes_using
from covey.controllers.dispatcher.node_down import NodeTimeout, record_node_down
from covey.controllers.dispatcher.node_requests import NodeRequests
from covey.controllers.dispatcher.reports import confirm_readiness, record_node_up
from covey.controllers.dispatcher.session_manager import HEARTBEATS_PER_TIMEOUT, SessionManager
from covey.controllers.domain.indexes import TasksByNode
from covey.controllers.runtime.controller import Controller, Term
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.settings import ControllerSettings
from covey.schemas import Metadata, Node, NodeState, Service, ServiceVersion, Task
from covey.schemas.objects.node import RemovedNode
from covey.schemas.objects.secrets import HELD_KEYS, ContentRevision, HeldKeys, HeldKeysSpec
from covey.schemas.objects.service import ImagePins
from covey.schemas.objects.strangers import Strangers
from covey.schemas.protocol import Rejoin

_OWN_KEYS = ""
"""The key under which it records its keys for secrets, and strangers. No node has this name."""


class Dispatcher(Controller[str]):
    name = "dispatcher"
    watches = (
        Node,
        RemovedNode,
        Task,
        Service,
        ServiceVersion,
        ImagePins,
        ContentRevision,
        HeldKeys,
        Strangers,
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
        self._bus_check = BusCheck(self._messenger, region, self._timeout)
        self._questions = NodeRequests(self._messenger.send)
        self._admission = Admission()
        self._leading: tuple[Term[str], SessionManager] | None = None

    def keys(self, view: View) -> Iterable[str]:
        return view.all(Node).keys() | view.index(TasksByNode).groups.keys()

    def affected(self, view: View, change: Change) -> Iterable[str]:
        name = _node_of(change)
        plain = _is_placement(change) and isinstance(change.new, Task) and not change.new.staged
        if name and plain and (node := view.get(Node, name)) and node.open:
            return ()  # There is nothing to record until the node reports.
        return (name,) if name else ()

    def reconcile(self, view: View, key: str, moment: Moment) -> Decision:
        assert self._leading, "keys are reconciled only once `lead` has started"
        term, sessions = self._leading
        if key == volume_inventory.VOLUMES:
            return sessions.volumes.reconcile(view, moment)
        if key == _OWN_KEYS:
            decision = self._record_keys(view, moment)
            sessions.strangers.record(view, decision, moment)
            return decision
        node, last_heard = view.get(Node, key), sessions.last_heard(key)
        heard = moment.now - timedelta(seconds=time.monotonic() - last_heard)
        if session := sessions.session(key):
            decision = record_node_up(view, session, moment)
            settled = session.has_reported_all and not decision.changes
            if settled and confirm_readiness(view, key, heard, decision, moment.now):
                sessions.request_heartbeat(session)
            return decision
        if node and node.status.state is NodeState.READY and not self._timed_out(last_heard):
            return Decision()
        last_renewal = max(last_heard, sessions.fencing.old_leases_end)
        silence = NodeTimeout(
            last_heard=heard,
            silent_for=timedelta(seconds=self._bus_check.silence(last_renewal)),
            limit=self._settings.node_timeout,
            orphan_after=self._settings.orphan_after,
            fleet_reachable=sessions.fleet_heartbeats.steady(time.monotonic()),
            era_began=term.era_began,
        )
        decision = record_node_down(view, key, silence, moment.now)
        ending = (new for _, new in decision.changes if isinstance(new, Task) and new.finished)
        sessions.fencing.orphaning.update(task.metadata.uid for task in ending)
        return decision

    def _record_keys(self, view: View, moment: Moment) -> Decision:
        decision, spec = Decision(), HeldKeysSpec(fingerprints=self._keyring.fingerprints)
        if stored := view.get(HeldKeys, HELD_KEYS):
            decision.update(stored, spec=spec)
        else:
            metadata = Metadata(name=HELD_KEYS, uid=moment.new_uid(), created_at=moment.now)
            decision.create(HeldKeys(metadata=metadata, spec=spec))
        return decision

    async def attend(self) -> None:
        await first_to_end(self._messenger.run(), self._bus_check.run())

    async def prepare(self) -> None:
        while not self._bus_check.healthy:  # noqa: ASYNC110
            await asyncio.sleep(self._bus_check.interval / 5)

    async def lead(self, term: Term[str], started: Callable[[], None]) -> None:
        identity = await self._identity()
        # A leader of the era before may not have noticed the new one until its lease ran out.
        old_leases_end = term.era_began + self._settings.lease - term.now()
        sessions = SessionManager(
            identity,
            self._timeout / HEARTBEATS_PER_TIMEOUT,
            view=lambda: term.view,
            clock=time.monotonic,
            send=self._to_node,
            wake=term.wake,
            heard_answer=self._questions.answer,
            old_leases_end=time.monotonic() + old_leases_end.total_seconds(),
            era=round(term.era_began.timestamp() * 1000),
        )
        if restored_ms := await self._bus.private(RESTORED_AT):
            before_this_era = term.era_began.timestamp() - int(restored_ms) / 1000
            fencing = sessions.fencing
            fencing.unknown_nodes_end = fencing.old_leases_end - max(0, before_this_era)
        self.take_over(term, sessions)
        started()
        await first_to_end(
            self._push(term, sessions),
            self._keep_time(term, sessions),
            self._admission.run(sessions, self._identity),
            sessions.volumes.run(
                term,
                sessions.send,
                int(restored_ms) if restored_ms else None,
                self._settings.node_timeout,
            ),
            sessions.secrets.load(
                lambda: term.view, self._bus.private, self._keyring, sessions.push
            ),
        )

    def take_over(self, term: Term[str], sessions: SessionManager) -> None:
        if self._leading:
            sessions.fencing.remember(self._leading[1].fencing.times)
        self._leading = term, sessions
        term.wake(_OWN_KEYS)
        for node in term.view.all(Node):
            sessions.send(node, Rejoin())

    async def _identity(self) -> ClusterIdentity:
        return await cluster_identity(self._bus, self._settings.cluster_seed)

    async def _push(self, term: Term[str], sessions: SessionManager) -> None:
        batcher, changed = UpdateBatcher(), asyncio.Event()

        def note(changes: list[Change] | None) -> None:
            placed: list[Task] = []
            otherwise: set[str] = set(self.keys(term.view) if changes is None else ())
            if changes is None:
                sessions.secrets.forget_all()
            for change in changes or ():
                if _is_placement(change) and isinstance(change.new, Task) and change.new.node:
                    placed.append(change.new)
                else:
                    otherwise.update(nodes_to_update(term.view, sessions, change))
            batcher.note({task.node for task in placed if task.node}, otherwise, time.monotonic())
            if ends_burst(term.view, placed):
                batcher.release()
            changed.set()

        term.listen(note)
        while True:
            await wait_for_event(changed, batcher.wait(time.monotonic()))
            due = [(node, False) for node in batcher.take_ordinary()]
            due += [(node, True) for node in batcher.take_batched(time.monotonic())]
            for count, (node, bulk) in enumerate(due, start=1):
                sessions.push(node, bulk)
                if count % 100 == 0:
                    await asyncio.sleep(0)

    async def _keep_time(self, term: Term[str], sessions: SessionManager) -> None:
        """A leader that is deaf steps down, so status reads unknown."""
        while self._bus_check.healthy:
            self.tick(term, sessions)
            await asyncio.sleep(min(0.5, self._timeout / 10))
        raise Unavailable("cannot hear the bus")

    def tick(self, term: Term[str], sessions: SessionManager) -> None:
        """Resend, end the waits that are over, and notice silence."""
        sessions.resend()
        sessions.release_fenced()
        sessions.settle_contests()
        if sessions.strangers.unrecorded(term.view):
            term.wake(_OWN_KEYS)
        fleet_reachable = sessions.fleet_heartbeats.steady(time.monotonic())
        for name, node in term.view.all(Node).items():
            up = node.status.state is NodeState.READY
            if up and self._timed_out(sessions.last_heard(name)):
                sessions.end_session(name)
                term.wake(name)
            elif fleet_reachable and node.status.presumed_up:
                term.wake(name)

    def _timed_out(self, last_heard: float) -> bool:
        return self._bus_check.silence(last_heard) > self._timeout

    def _current_sessions(self) -> SessionManager | None:
        """Only while the lease holds: a deposed leader must not speak to agents."""
        return self._leading[1] if self._leading and self._leading[0].valid else None

    def _to_node(self, node: str, envelope: bytes) -> None:
        if self._current_sessions():
            self._messenger.send(subjects.to_node(self._region, node), envelope)

    def _from_node(self, message: Message) -> None:
        node, seed = subjects.node_of(message.subject), self._settings.cluster_seed
        if message.data == TOKEN:
            # Never the store's own token, so that a rotation still keeps machines out.
            if seed and self._settings.share_join_token:
                self._to_node(node, TOKEN + str(JoinToken.from_seed(seed)).encode())
        elif sessions := self._current_sessions():
            self._admission.receive(sessions, node, message.data)

    def _from_api(self, message: Message) -> None:
        if sessions := self._current_sessions():
            self._questions.ask(sessions, message.data, message.reply)


def nodes_to_update(view: View, sessions: SessionManager, change: Change) -> Iterable[str]:
    """Let the switchboard take in a change, and say which nodes may be behind after it."""
    match change.old, change.new:
        case (ContentRevision() as revision, _):
            return view.all(Node) if sessions.secrets.forget(revision.metadata.name) else ()
        case (_, ImagePins() as pins):
            return nodes_using(view, pins)
        case (_, ServiceVersion() as version):
            return view.all(Node) if sessions.fencing.notice(version) else ()
        case _:
            return (node,) if (node := _node_of(change)) else ()


def _node_of(change: Change) -> str | None:
    obj = change.obj
    return (
        obj.node if isinstance(obj, Task) else obj.metadata.name if isinstance(obj, Node) else None
    )


def _is_placement(change: Change) -> bool:
    return isinstance(change.old, Task) and change.old.placement is None
