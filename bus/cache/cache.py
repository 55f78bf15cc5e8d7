"""The watch cache: a view that follows the store's log, whatever NATS loses or reorders."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import structlog

from covey.bus.backend import Backend
from covey.bus.cache.interest import Interest, can_skip
from covey.bus.cache.view import Change, Listener, View
from covey.bus.errors import Conflict, Unavailable
from covey.bus.store.commit import Commit, Guard, Position, Revisions, merge
from covey.bus.store.lease import ON_BEHALF
from covey.bus.store.snapshot import take_snapshot
from covey.bus.store.wire import Entry, Record, decode_record
from covey.common.background import wait_for_event
from covey.schemas import Task
from covey.schemas.objects.kinds import Kind, S

log = structlog.get_logger()

_START = Position(0, 0)
_MAX_OUT_OF_ORDER = 256
_GAP_SECONDS = 0.05
"""With several writers, a commit often overtakes the one before it. It is awaited this long."""


class Cache:
    """Keep `run` going. `view` is replaced by a relist, so never keep it across an `await`."""

    def __init__(
        self,
        backend: Backend,
        kinds: Iterable[Kind],
        *,
        poll: float = 1.0,
        interest: Callable[[Task], Interest] | None = None,
    ) -> None:
        self._interest = interest
        self._backend = backend
        self._kinds = {kind.__name__.encode(): kind for kind in kinds}
        self._poll = poll
        self._revisions: dict[Kind, dict[str, Revisions]] = {}
        self._behind = asyncio.Event()
        self._advanced = asyncio.Event()
        self._out_of_order: dict[Position, Entry] = {}
        self._gap_timer: asyncio.TimerHandle | None = None
        self._reading = asyncio.Lock()
        self._needs_relist = False
        self._head = _START
        self.view = View(self._kinds.values())
        self.position = _START
        self.listeners: list[Listener] = []
        self.warm = asyncio.Event()
        self.confirmed_at = float("-inf")
        """On the monotonic clock, a time at which the store held nothing newer than the view."""
        backend.watch(self._receive)

    @property
    def lag(self) -> int:
        """Commits that are known of but not yet in the view."""
        return max(0, self._head.sequence - self.position.sequence)

    @property
    def age(self) -> float:
        """Seconds since the view was last known to be current."""
        return time.monotonic() - self.confirmed_at

    async def run(self) -> None:
        last_problem = None
        while True:
            try:
                await self.catch_up()
                last_problem = None
            except Unavailable as error:
                if str(error) != last_problem:
                    log.warning("cannot read the store; retrying", problem=str(error))
                last_problem = str(error)
            await wait_for_event(self._behind, self._poll / 4 if last_problem else self._poll)

    async def catch_up(self) -> None:
        """Return once the view holds every commit made before the call."""
        async with self._reading:
            asked, target = time.monotonic(), None
            while target is None or self.position < target:
                start = self.position
                usable = self.warm.is_set() and not self._needs_relist
                self._head, entries = await self._backend.read_log(start if usable else None)
                target = min(target or self._head, self._head)
                continuous = entries[0].follows == start if entries else self._head == start
                if not (usable and continuous):
                    await self._relist()
                    break
                for entry in entries:
                    if entry.follows == self.position:
                        self._apply(entry)
            self._apply_buffered()
            self.confirmed_at = asked

    def prepare(
        self,
        writer: str,
        changes: Iterable[Change],
        guards: Iterable[Guard] = (),
        *,
        token: str = "",
        private: Mapping[str, bytes | None] | None = None,
    ) -> Commit:
        """Tie changes to the view's revisions. Call it with no `await` since deciding them."""
        writes = merge(changes, lambda kind, key: self._revisions[kind][key])
        expected = {
            guard: revisions[guard.part_number]
            for guard in guards
            # Without revisions, it is an object that this same commit creates.
            if (revisions := self._revisions[guard.kind].get(guard.key))
        }
        token = token or ON_BEHALF.get()
        return Commit(writer, self.position.era, writes, expected, token, private or {})

    async def commit(self, commit: Commit) -> Position:
        """On return the view holds the commit; on a `Conflict`, what it conflicted with."""
        try:
            outcome = await self._backend.commit(commit)
        except Conflict:
            await self.catch_up()
            raise
        if isinstance(outcome, Entry):
            self._receive(outcome)
            outcome = outcome.position
            await self._await_announcements(outcome)
        if self.position < outcome:
            await self.catch_up()
        return outcome

    async def _await_announcements(self, position: Position) -> None:
        """Earlier commits are usually on their way, and the log would only bring them twice."""
        deadline = time.monotonic() + _GAP_SECONDS
        while self.position < position and (left := deadline - time.monotonic()) > 0:
            await wait_for_event(self._advanced, left)

    def with_revision(self, obj: S) -> S:
        """An object of the view with `metadata.revision` filled in, as it is served."""
        revision = max(self._revisions[type(obj)][obj.metadata.key])
        return replace(obj, metadata=replace(obj.metadata, revision=revision))

    def _receive(self, entry: Entry | None) -> None:
        if entry is None or self._needs_relist:
            self._behind.set()
        elif entry.position > self.position:
            self._head = max(self._head, entry.position)
            if len(self._out_of_order) < _MAX_OUT_OF_ORDER or entry.follows == self.position:
                self._out_of_order[entry.follows] = entry
            self._apply_buffered()

    def _apply_buffered(self) -> None:
        """Apply the buffered entries that are now in order. A lasting gap is read from the log."""
        start = self.position
        while entry := self._out_of_order.pop(self.position, None):
            self._apply(entry)
        self._out_of_order = {
            at: entry for at, entry in self._out_of_order.items() if at > self.position
        }
        if self._gap_timer and self.position != start:
            self._gap_timer.cancel()
            self._gap_timer = None
        if self._out_of_order and not self._gap_timer:
            self._gap_timer = asyncio.get_running_loop().call_later(_GAP_SECONDS, self._on_gap)

    def _on_gap(self) -> None:
        self._gap_timer = None
        if self._out_of_order:
            self._behind.set()

    def _apply(self, entry: Entry) -> None:
        self._needs_relist = True  # Stays set if this raises half-way, so that a relist follows.
        changes: list[Change] = []
        interest = self._interest
        for kind, record in entry.records(self._kinds):
            key, revisions = record.key, self._revisions[kind]
            if record.operation == "deleted":
                new = None
                del revisions[key]
            else:
                old = self.view.get(kind, key)
                held = revisions.get(key, ())
                if interest and type(old) is Task and can_skip(interest(old), held, record):
                    continue
                new, revisions[key] = decode_record(kind, record, old, held)
            changes.append(self.view.put(kind, key, new))
        self.position = entry.position
        self._advanced.set()
        if changes:
            for listener in self.listeners:
                listener(changes)
        self._needs_relist = False

    async def _relist(self) -> None:
        self._needs_relist = True
        while (snapshot := await take_snapshot(self._backend, self._kinds)) is None:
            log.info("the log moved on during a relist; starting again")
        position, records = snapshot
        view = View(self._kinds.values())
        revisions: dict[Kind, dict[str, Revisions]] = {kind: {} for kind in self._kinds.values()}
        for count, ((kind, key), line) in enumerate(records.items()):
            obj, revisions[kind][key] = decode_record(kind, Record.parse(line))
            view.put(kind, key, obj)
            if count % 2000 == 1999:
                await asyncio.sleep(0)  # Leases and heartbeats must go on meanwhile.
        self.view, self._revisions, self.position = view, revisions, position
        self._needs_relist = False
        self._out_of_order.clear()  # They may be from a history that the store has lost.
        self._behind.set()
        self.warm.set()
        for listener in self.listeners:
            listener(None)
