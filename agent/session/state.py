"""The agent's side of its session. No I/O: messages and the time in, messages out."""

import base64
import math
import secrets
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from covey.agent.session.network import Network, TableFeed
from covey.agent.session.receipts import ReceiptPages
from covey.agent.session.workload import Workload, lease_of
from covey.schemas.objects.network import NodeNetwork
from covey.schemas.objects.node import Condition
from covey.schemas.objects.secrets import keys_used
from covey.schemas.objects.task import TaskState
from covey.schemas.objects.template_spec import TemplateSpec
from covey.schemas.protocol import (
    Assignment,
    Claim,
    HeartbeatAck,
    Join,
    NodeInfo,
    Ping,
    Refusal,
    Rejoin,
    Report,
    SessionMessage,
    Sync,
    TablePart,
    Update,
    Welcome,
)

_FIRST_RETRY = 1.0
_LONGEST_JOIN_RETRY = 2.0
_REPORTS_PER_SYNC = 100
_SYNCS_REMEMBERED = 16
_HEARTBEATS_PER_LEASE = 4
_BATCH_FROM, _BATCH_SECONDS = 8, 0.5
"""While this many tasks are starting, start reports are batched for up to this long."""


class Sent(NamedTuple):
    at: float
    nonce: str
    reports: tuple[Report, ...]
    receipt_page: int | None
    renews: bool
    """The node had this session's whole set, so no assignment of an earlier session was left."""


class Session:
    """Feed it messages and reports, and send whatever `poll` returns by `due`.

    Leases are measured on its clock, which must count suspend.
    """

    def __init__(
        self,
        info: NodeInfo,
        secret: str,
        workload: Workload,
        clock: Callable[[], float],
        place: str = "",
        network: Network | None = None,
    ) -> None:
        self._info, self._secret, self._workload, self._clock = info, secret, workload, clock
        self.id: str | None = None
        self.removed = False
        self._era = 0
        self._claim = Claim(place=place)
        self._fence_times: dict[str, float] = {}
        self._conditions: tuple[Condition, ...] = ()
        self._heartbeat = _LONGEST_JOIN_RETRY
        self._nonce: str | None = None
        self._join_due = self._sync_due = math.inf
        self._join_retry = self._sync_retry = _FIRST_RETRY
        self._serial = self._acked = self._applied = self._applied_sent = 0
        self._assigned: dict[str, Assignment] = {}
        self._values: dict[str, dict[str, bytes]] = {}
        """Secrets and configs by spec key, only in memory. A spec's may come in several updates."""
        self._specs: dict[str, TemplateSpec] = {}
        self._unacked: dict[str, Report] = {}
        self._receipts: ReceiptPages | None = None
        self._sent: dict[int, Sent] = {}
        self._complete = False
        self._to_run: dict[str, Assignment] = {}
        """Held back until the set is complete, since they may have to wait for tasks that stop."""
        self._awaiting_table: Update | None = None
        self._leases: dict[str, float] = {}
        """The lease of each unfinished `fence` task, in seconds."""
        self._finished: set[str] = set()
        self._starting: set[str] = set()
        self._feed = TableFeed(network) if network else None
        self._network_sent = self._network_now()
        self.join()

    @property
    def due(self) -> float:
        """When `poll` next has something to send."""
        return min(self._join_due, self._sync_due)

    @property
    def joining(self) -> bool:
        return self._nonce is not None

    def join(self) -> None:
        """Ask for a new session. The present one goes on until a welcome replaces it."""
        if self._nonce is None and not self.removed:
            self._nonce = secrets.token_hex(12)
            self._join_due, self._join_retry = self._clock(), _FIRST_RETRY

    def leave(self) -> None:
        """Stop every task and send nothing more, since the node was deleted."""
        self.removed, self.id, self._nonce = True, None, None
        self._join_due = self._sync_due = math.inf
        self._workload.retain(frozenset())

    def reconnected(self) -> None:
        """Send again at once, since whatever was sent on the old connection may be lost."""
        if self._nonce:
            self._join_due = self._clock()
        if self.id:
            self._sync_due = self._clock()

    def answers_join(self, answer: Welcome | Refusal) -> bool:
        """Whether this answers our join. A copy of this machine has the same subject and key."""
        return answer.nonce == self._nonce

    def set_conditions(self, conditions: tuple[Condition, ...]) -> None:
        if conditions != self._conditions:
            self._conditions = conditions
            self._sync_soon()

    def network_changed(self) -> None:
        if self._network_now() != self._network_sent:
            self._sync_soon()

    def report(self, report: Report) -> None:
        self._unacked[report.uid] = report
        if report.state.finished:
            self._finished.add(report.uid)
            self._leases.pop(report.uid, None)
        has_started = report.state is TaskState.RUNNING and report.uid in self._starting
        if report.state is TaskState.STARTING and not report.prepared:
            self._starting.add(report.uid)
        else:
            self._starting.discard(report.uid)
        # Each heartbeat with reports costs the control plane three commits.
        self._sync_soon(_BATCH_SECONDS if has_started and len(self._starting) >= _BATCH_FROM else 0)

    def receive(self, message: SessionMessage) -> None:
        if isinstance(message, Welcome):
            if self.answers_join(message) and not self._is_stale(message):
                self._begin(message)
        elif isinstance(message, Refusal):
            if self.answers_join(message):
                self._take_refusal(message)
        elif isinstance(message, Rejoin):
            if message.session is None and self._nonce:
                self._join_due = self._clock()
            elif message.session in (None, self.id):
                self.join()
        elif message.session == self.id:
            if isinstance(message, HeartbeatAck):
                self._take_ack(message)
            elif isinstance(message, Ping):
                self._sync_due = self._clock()
            elif isinstance(message, TablePart):
                self._take_table(message)
            else:
                self._take_update(message)

    def poll(self) -> list[Join | Sync]:
        now = self._clock()
        messages: list[Join | Sync] = []
        if self._nonce and self._join_due <= now:
            self._join_due = now + min(self._join_retry, self._pace)
            self._join_retry = min(self._join_retry * 2, _LONGEST_JOIN_RETRY)
            messages.append(
                Join(
                    nonce=self._nonce,
                    secret=self._secret,
                    info=self._info,
                    claim=self._claim,
                    fence_times=self._fence_times,
                )
            )
        if self.id and self._sync_due <= now:
            messages.append(self._next_sync(self.id, now))
        return messages

    @property
    def _pace(self) -> float:
        """The longest pause between heartbeats that the leases allow."""
        return min(self._leases.values(), default=math.inf) / _HEARTBEATS_PER_LEASE

    def _network_now(self) -> tuple[NodeNetwork | None, int | None]:
        feed = self._feed
        return (feed.network.status(), feed.applied()) if feed else (None, None)

    def _next_sync(self, session: str, now: float) -> Sync:
        self._serial += 1
        reports = tuple(islice(self._unacked.values(), _REPORTS_PER_SYNC))
        nonce, receipts = secrets.token_hex(6), self._receipts
        page = receipts.number if receipts else None
        self._sent[self._serial] = Sent(now, nonce, reports, page, renews=self._complete)
        self._sent.pop(self._serial - _SYNCS_REMEMBERED, None)
        self._applied_sent = self._applied
        self._sync_due = now + min(self._sync_retry, self._heartbeat, self._pace)
        self._sync_retry = min(self._sync_retry * 2, self._heartbeat)
        network, table = self._network_sent = self._network_now()
        return Sync(
            session=session,
            serial=self._serial,
            nonce=nonce,
            applied=self._applied,
            reports=reports,
            receipts=receipts.page if receipts else (),
            forgotten=receipts.forgotten if receipts else None,
            conditions=self._conditions,
            network=network,
            table=table,
            more=len(self._unacked) > len(reports) or bool(receipts and receipts.more),
        )

    def _is_stale(self, welcome: Welcome) -> bool:
        """Whether the sender is of an older era. It may not know yet, and lacks the new tasks."""
        return welcome.era is not None and welcome.era < self._era

    def _begin(self, welcome: Welcome) -> None:
        self._era = welcome.era or self._era
        self._claim = Claim(place=self._claim.place, tenure=welcome.tenure, session=welcome.session)
        self.id, self._heartbeat = welcome.session, welcome.heartbeat
        self._nonce, self._join_due = None, math.inf
        self._serial = self._acked = self._applied = self._applied_sent = 0
        self._assigned, self._specs, self._sent = {}, {}, {}
        self._complete, self._to_run, self._values = False, {}, {}
        self._unacked = {report.uid: report for report in self._workload.reports()}
        self._finished = {uid for uid, report in self._unacked.items() if report.state.finished}
        self._receipts = self._awaiting_table = None
        if welcome.wants_receipts:
            self._receipts = ReceiptPages(self._workload.receipts(), self._workload.forgotten)
        self._sync_due, self._sync_retry = self._clock(), _FIRST_RETRY
        if self._feed:
            self._feed.begin_session()

    def _take_refusal(self, refusal: Refusal) -> None:
        if refusal.removed:
            self.leave()
        elif refusal.cloned and not self._claim.refused:
            self._rejoin_as_new(refused=True)
            if self._feed:
                self._feed.network.renew_key()
            for uid in self._leases.keys() & self._assigned.keys():
                cancelled = replace(self._assigned[uid], run=False, prepare=False)
                self._workload.assign(cancelled, self._specs[cancelled.spec_key])
            self._join_due = self._clock()

    def _rejoin_as_new(self, *, refused: bool) -> None:
        """Another machine holds the node, so ask to join as any newcomer must."""
        self._claim = Claim(place=self._claim.place, refused=refused)
        self.id, self._sync_due = None, math.inf
        self.join()

    def _take_ack(self, ack: HeartbeatAck) -> None:
        sent = self._sent.get(ack.serial)
        if ack.nonce and (sent.nonce != ack.nonce if sent else ack.serial > self._serial):
            # The running machine was copied, and the dispatcher is answering the other copy.
            self._rejoin_as_new(refused=False)
        else:
            self._acknowledge(ack.serial)
            if self._feed:
                self._feed.settle(ack.settled or 0)
                self.network_changed()

    def _take_table(self, part: TablePart) -> None:
        if self._feed:
            self._feed.receive(part)
            self.network_changed()
            if update := self._awaiting_table:
                self._take_update(update)

    def _sync_soon(self, within: float = 0) -> None:
        # While a heartbeat is unanswered, reports wait for the next: batching without a timer.
        if self.id and self._acked == self._serial:
            self._sync_due = min(self._sync_due, self._clock() + within)

    def _acknowledge(self, serial: int) -> None:
        if serial <= self._acked:
            return
        self._acked, self._sync_retry = serial, _FIRST_RETRY
        sent = self._sent.pop(serial, None)
        if sent is None:
            return
        # A dispatcher that answers late is behind, and early repeats would keep it there.
        self._sync_retry = max(_FIRST_RETRY, 2 * (self._clock() - sent.at))
        for report in sent.reports:
            if self._unacked.get(report.uid) is report:
                del self._unacked[report.uid]
        if self._receipts and self._receipts.number == sent.receipt_page:
            self._receipts.turn()
            if not self._receipts.page:
                self._receipts = None
        if sent.renews:
            self._workload.renew(sent.at)
        if self._unacked or self._receipts or self._applied != self._applied_sent:
            self._sync_soon()
        elif serial == self._serial:
            self._sync_due = min(self._clock() + self._heartbeat, sent.at + self._pace)

    def _take_update(self, update: Update) -> None:
        if update.number == self._applied + 1:
            if update.table and self._feed and not self._feed.has(update.table):
                self._awaiting_table = update
                return
            self._applied, self._awaiting_table = update.number, None
            if update.fence_times is not None:
                self._fence_times = update.fence_times
            specs = self._specs | update.specs
            for uid in update.removed:
                del self._assigned[uid]
                self._to_run.pop(uid, None)
            for assignment in update.assigned:
                self._assigned[assignment.uid] = assignment
                if assignment.wanted:
                    self._to_run[assignment.uid] = assignment
                else:
                    self._to_run.pop(assignment.uid, None)
                    self._assign(assignment, specs[assignment.spec_key])
            self._specs = {each.spec_key: specs[each.spec_key] for each in self._assigned.values()}
            self._take_values(update)
            if update.complete:
                self._take_whole_set()
            self._sync_due = min(self._sync_due, self._clock() + self._pace)
        self._sync_soon()

    def _take_values(self, update: Update) -> None:
        """Add values, and drop those of specs with no task to run, as the dispatcher expects."""
        for spec_key, values in update.contents.items():
            decoded = {name: base64.b64decode(value) for name, value in values.items()}
            self._values[spec_key] = self._values.get(spec_key, {}) | decoded
        to_run = [assignment for assignment in self._assigned.values() if assignment.wanted]
        needed = {assignment.spec_key for assignment in to_run}
        self._values = {key: values for key, values in self._values.items() if key in needed}
        self._to_run |= {each.uid: each for each in to_run if each.spec_key in update.contents}

    def _take_whole_set(self) -> None:
        uids = frozenset(self._assigned)
        self._workload.retain(uids)
        for assignment in self._to_run.values():
            self._assign(assignment, self._specs[assignment.spec_key])
        self._complete, self._to_run = True, {}
        self._finished &= uids
        self._starting &= uids
        self._leases = {uid: lease for uid, lease in self._leases.items() if uid in uids}

    def _assign(self, assignment: Assignment, spec: TemplateSpec) -> None:
        # A task that is stopping still needs its lease, or its stop.delay would be cut short.
        if (lease := lease_of(spec)) and assignment.uid not in self._finished:
            self._leases[assignment.uid] = lease
        values = self._values.get(assignment.spec_key) if assignment.wanted else None
        if values and values.keys() >= set(keys_used(spec.task)):  # All have arrived.
            self._workload.assign(assignment, spec, values)
        else:
            self._workload.assign(assignment, spec)
