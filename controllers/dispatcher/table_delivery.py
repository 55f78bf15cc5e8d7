"""Sends each node the difference between the network's table and what the node has applied."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from covey.bus.cache.view import Change, View
from covey.controllers.dispatcher.flow_control import SendWindow
from covey.controllers.dispatcher.held_stops import HeldStops
from covey.controllers.dispatcher.network_table import NetworkTable
from covey.schemas import Task
from covey.schemas.network import pack
from covey.schemas.protocol import Sync, TablePart, Update

_PART_BYTES = 512 * 1024
"""NATS takes messages of up to 1 MiB."""
_BYTES_PER_PLACE = 32 * 1024
"""A larger difference takes several places in the send window."""

# Roughly what the dispatcher spends, in seconds. It rests between rounds in proportion.
_NODE_COST, _BYTE_COST, _ENTRY_COST = 150e-6, 5e-9, 3e-6
_REST_FACTOR = 3
_LONGEST_DEBT = 3.0
"""With more rest than this to come, no table is sent out of turn."""

_BATCH_FROM_NODES = 100
_QUIET_PER_NODE, _LONGEST_PER_NODE = 0.0003, 0.002
"""In such a fleet, a round waits for a pause in the changes, but only for so long."""

_UNHURRIED_WAIT = 0.1
"""A change that nothing waits for keeps out of the way of the start that has caused it."""
_ADDRESS_WAIT = 0.5
"""How long assignments wait for the allocator to give new services their addresses."""
_STUCK_AFTER = 60.0
"""A node that has applied nothing for this long is not waited for."""


class _Difference(NamedTuple):
    base: int
    revision: int
    parts: tuple[str, ...]
    size: int


@dataclass(slots=True)
class _Copy:
    """What is known of one session's copy of the table."""

    session: str
    began_at: int
    """The table's revision then. The node may hold that much from before, so it gets no less."""
    applied: int = 0
    sent: int = 0
    awaited_since: float = math.inf


class TableDelivery:
    """Changes go out in rounds, to every node that has applied what it was last sent.

    A difference is packed once, for all the nodes at the same revision.
    """

    def __init__(
        self,
        view: View,
        region: str,
        clock: Callable[[], float],
        send: Callable[[str, TablePart], None],
        push: Callable[[str], None],
    ) -> None:
        """`push` is called for a node whose assignments need wait no longer."""
        self._clock, self._send, self._push = clock, send, push
        self.held_stops = HeldStops()
        self.table = NetworkTable(view, region, self._withdrawn)
        self.settled = 0
        """The revision that every live node has applied."""
        self.wake: Callable[[], None] = lambda: None
        """Called when a heartbeat has given `run` something to do."""
        self._copies: dict[str, _Copy] = {}
        self._window = SendWindow()
        self._packed: dict[int, _Difference] = {}
        self._round = 0
        """The revision that the latest round brings nodes to."""
        self._wanted_since = math.inf
        """Since when a node has been waiting for the next round."""
        self._recount = False
        self._rested_at = self._changed_at = self._addresses_due = -math.inf
        self._awaiting_addresses: set[str] = set()

    def notice(self, view: View, changes: list[Change] | None) -> None:
        table = self.table
        revision, all_addressed = table.revision, not table.unaddressed
        table.notice(view, changes)
        if table.revision != revision:
            self._changed_at = self._clock()
            self._want_round(0 if table.urgent_revision > revision else _UNHURRIED_WAIT)
        if all_addressed and table.unaddressed:
            self._addresses_due = self._clock() + _ADDRESS_WAIT

    def heard(self, node: str, sync: Sync) -> None:
        """Take a heartbeat of the node's current session."""
        copy = self._copies.get(node)
        if sync.network is None:
            self.end_session(node)
            return
        if copy is None or copy.session != sync.session:
            copy = self._copies[node] = _Copy(sync.session, self.table.revision)
            self.settled = 0
        elif copy.applied < (sync.table or 0) <= copy.sent:
            copy.applied, copy.awaited_since = sync.table or 0, self._clock()
        else:
            return
        if copy.applied == copy.sent:
            copy.awaited_since = math.inf
            self._window.settled(node)
            if copy.applied < self.table.revision:
                urgent = copy.applied < self.table.urgent_revision
                self._want_round(0 if urgent else _UNHURRIED_WAIT)
        self._recount = True
        self.wake()

    def end_session(self, node: str) -> None:
        if self._copies.pop(node, None):
            self._window.settled(node)

    def defers(self, node: str) -> bool:
        """Whether the node's assignments are to wait, so that their tasks find new services."""
        waits = node in self.table.peers and self._addresses_awaited()
        if waits:
            self._awaiting_addresses.add(node)
        return waits

    def send_ahead(self, node: str, update: Update) -> Update:
        """Send what the update's tasks need of the table out of turn, and return it to be sent.

        A service's task may look up new services. A run's may have only one try at a database
        that has just become ready, so its node takes the update only once it has the table.
        """
        if not (update.assigned and (copy := self._copies.get(node))):
            return update
        for_a_run = any(each.ticket and each.run for each in update.assigned)
        needed = self.table.urgent_revision if for_a_run else self.table.services_revision
        if copy.sent < needed and (for_a_run or self._rested_at < self._clock() + _LONGEST_DEBT):
            self._send_difference(node, copy, needed)
        return replace(update, table=needed) if for_a_run else update

    def tick(self) -> None:
        """Resend, with the latest changes, which may cure what kept a node from applying any."""
        for node in self._window.overdue(self._clock()):
            if copy := self._copies.get(node):
                self._send_difference(node, copy, max(self._round, copy.sent), again=True)
            else:
                self._window.settled(node)
        self._recount = True
        self.wake()

    def run(self) -> float | None:
        """Do what is due, and return the seconds until more may be."""
        window, now = self._window, self._clock()
        if now >= self._round_due():
            self._begin_round()
        for node in window.next_in_line():
            if (copy := self._copies.get(node)) and copy.sent < self._round:
                self._send_difference(node, copy, self._round)
        if self._recount and not window.has_queue:
            self._count_settled()
        free = set(self.held_stops.release(self.settled, len(self._copies), now))
        if not self._addresses_awaited():
            free, self._awaiting_addresses = free | self._awaiting_addresses, set()
        for node in sorted(free):
            self._push(node)
        addresses_due = self._addresses_due if self._awaiting_addresses else math.inf
        due = min(self._round_due(), addresses_due, *self.held_stops.due())
        return None if due == math.inf else max(0, due - self._clock())

    def _withdrawn(self, task: Task, revision: int) -> None:
        self.held_stops.hold(task.metadata.uid, task.node or "", revision, self._clock())

    def _addresses_awaited(self) -> bool:
        return bool(self.table.unaddressed) and self._clock() < self._addresses_due

    def _want_round(self, after: float = 0) -> None:
        self._wanted_since = min(self._wanted_since, self._clock() + after)

    def _round_due(self) -> float:
        due, nodes = self._wanted_since, len(self._copies)
        if due == math.inf or self._window.has_queue:
            return math.inf
        if nodes >= _BATCH_FROM_NODES:
            due = min(self._changed_at + _QUIET_PER_NODE * nodes, due + _LONGEST_PER_NODE * nodes)
        return max(due, self._rested_at)

    def _begin_round(self) -> None:
        if self._round != self.table.revision:
            self._round = self.table.revision
            self._packed = {b: d for b, d in self._packed.items() if d.revision == self._round}
        self._wanted_since = math.inf
        for node, copy in self._copies.items():
            if copy.applied == copy.sent < self._round:
                # Packed now, so that all these nodes end at one revision and share the next.
                self._difference(copy, self._round)
                self._window.queue(node, bulk=False)

    def _difference(self, copy: _Copy, at_least: int) -> _Difference:
        base = copy.applied if copy.applied >= self.table.oldest_base else 0
        found = self._packed.get(base)
        if found is None or found.revision < max(at_least, copy.began_at):
            change = self.table.since(base)
            data = pack(change)
            parts = tuple(data[at : at + _PART_BYTES] for at in range(0, len(data), _PART_BYTES))
            found = self._packed[base] = _Difference(base, self.table.revision, parts, len(data))
            self._spend(
                _ENTRY_COST * sum(map(len, (change.peers, change.services, change.members)))
            )
        return found

    def _send_difference(self, node: str, copy: _Copy, at_least: int, again: bool = False) -> None:
        base, revision, parts, size = self._difference(copy, at_least)
        for index, data in enumerate(parts):
            part = TablePart(
                session=copy.session,
                base=base,
                revision=revision,
                index=index,
                count=len(parts),
                data=data,
            )
            self._send(node, part)
        now = self._clock()
        copy.sent, copy.awaited_since = revision, min(copy.awaited_since, now)
        if not again:  # Silent nodes must not fill the window.
            self._window.sent(node, now, places=1 + size // _BYTES_PER_PLACE)
        self._spend(_NODE_COST + _BYTE_COST * size)

    def _spend(self, seconds: float) -> None:
        self._rested_at = max(self._rested_at, self._clock()) + seconds * _REST_FACTOR

    def _count_settled(self) -> None:
        """A live node that has no session yet may be routing by any earlier table."""
        self._recount, stuck = False, self._clock() - _STUCK_AFTER
        applied = (copy.applied for copy in self._copies.values() if copy.awaited_since > stuck)
        all_joined = self.table.sites.keys() <= self._copies.keys()
        self.settled = min(applied, default=self.table.revision) if all_joined else 0
        self.table.forget(self.settled)
