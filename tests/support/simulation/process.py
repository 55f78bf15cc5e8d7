"""One copy of a controller: the real loop, on a stale view, with commits that may go wrong."""

from datetime import UTC, datetime
from types import SimpleNamespace

from covey.bus.errors import Conflict, NotLeader
from covey.controllers import Moment
from covey.controllers.runtime.queue import WorkQueue
from covey.controllers.runtime.store_loop import StoreLoop
from tests.support.simulation.invariants import QUIET, require
from tests.support.simulation.store import Entry, Replica

LEASE = 6.0
_AUDITED = ("scheduler", "allocator", "status", "replicated-orchestrator", "global-orchestrator")
_AUDITED += ("job-orchestrator", "cron")
"""These are given a full pass whenever they are idle, and the others at the end."""
_DISTANT = 1800
"""No seed lasts until a timer of this many seconds is due."""


class _Queue(WorkQueue):
    """On the simulated clock."""

    def __init__(self, process):
        super().__init__()
        self._process = process
        self._has_work = SimpleNamespace(set=process.work_soon)
        self.timers = self._timers

    def _add_later(self, key, seconds):
        timer = SimpleNamespace(cancel=lambda: None, distant=seconds > _DISTANT)
        self._process.later(seconds, lambda: self.timers.get(key) is timer and self.add(key))
        return timer


class _Loop(StoreLoop):
    """Nothing in it depends on the real clock, the order of a set, or unseeded chance."""

    batch_seconds = float("inf")

    def __init__(self, process):
        lease = SimpleNamespace(token=process.token)
        super().__init__(process.controller, process.clock, process.cache, lease)
        self._process, self._random = process, process.clock.random
        self._queue = self.queue = _Queue(process)

    def on_changes(self, changes):
        if changes is None:
            self.queue.resync(self._process.keys())
        else:
            self._queue_affected(changes)

    def _reconcile(self, key, moment):
        """A decision that raises fails the seed, where the real loop would retry it."""
        decision = self._controller.reconcile(self.view, key, moment)
        self._process.region.checks.decided(self._name, self.view, decision)
        return decision


class Process:
    """Models the I/O around the loop: the lease, the watch, and a commit's way to the store."""

    def __init__(self, region, controller):
        self.region, self.controller, self.name = region, controller, controller.name
        self.clock, self.store = region.clock, region.store
        self.cache = Replica(controller.watches)
        self.alive = True
        self.frozen_until = 0.0
        self.token = self._loop = self._era = self._began = self._audited = None
        self._expires = 0.0
        self._busy = False

    @property
    def view(self):
        return self.cache.view

    @property
    def awake(self):
        return self.alive and self.clock.time >= self.frozen_until

    @property
    def idle(self):
        """It has no key queued, and no timer that is due soon."""
        return not (self._loop and (self._loop.queue or self._due_soon()))

    @property
    def up_to_date(self):
        """It leads, has seen every commit, and has no key queued."""
        return self.valid and not self._busy and self.cache.position == self.store.position

    def _due_soon(self):
        return {key for key, timer in self._loop.queue.timers.items() if not timer.distant}

    @property
    def era_began(self):
        return datetime.fromtimestamp(self.cache.position.era / 1000, UTC)

    @property
    def valid(self):
        """Whether it believes that it leads. The store may disagree."""
        leads = self.token and self.cache.position.era == self._era
        return leads and self.awake and self.clock.time < self._expires

    def tick(self):
        """Check the head, and keep or seek the lease."""
        if not self.awake:
            return
        if self.token and self.clock.time >= self._expires:
            self.end_term("its lease ran out")
        if self.region.store_down or self.clock.small_fault():
            return
        self.catch_up()
        token = self.token or f"{self.clock.random.getrandbits(48):x}"
        if self.store.lease("renew" if self.token else "acquire", self.name, token, LEASE):
            self._expires = self.clock.time + LEASE
            if not self.token:
                self.begin_term(token)
        elif self.token:
            self.end_term("the store refused its lease")
        if self.valid and not self._busy and self._audited != self.cache.position:
            self._audited = self.cache.position
            if self.name in _AUDITED:
                self.require_idle()

    def require_idle(self):
        """A full pass finds nothing to do, so no wake-up was missed."""
        self.before_deciding()
        moment = Moment(self.clock.now(), self.clock.random, self._began, self.era_began)
        due_soon = self._due_soon()
        for key in self.keys():
            if key not in due_soon:
                for change in self.controller.reconcile(self.view, key, moment).changes:
                    require(False, QUIET, f"{self.name} was not woken", *filter(None, change))

    def begin_term(self, token):
        self.token, self._era, self._began = token, self.cache.position.era, self.clock.now()
        self._loop = _Loop(self)
        self.on_changes(None)

    def end_term(self, why):
        self.clock.log(f"{self.region.name} {self.name}", f"steps down: {why}")
        if not self.region.store_down:
            self.store.lease("release", self.name, self.token)
        self.token, self._loop, self._busy = None, None, False

    def on_entry(self, entry):
        if not self.awake or entry.position <= self.cache.position:
            return
        if entry.follows == self.cache.position:
            self._apply(entry)
        elif not self.region.store_down:
            self.catch_up()

    def catch_up(self):
        if self.cache.position == self.store.position:
            return
        entries = self.store.entries_after(self.cache.position)
        if entries is None or self.clock.small_fault(3):  # The log was trimmed.
            self.cache.relist(self.store)
            if self.token:
                self.on_changes(None)
        else:
            for entry in entries:
                self._apply(entry)

    def _apply(self, entry):
        changes = self.cache.apply(entry)
        if changes and self.token:
            self.on_changes(changes)

    def on_changes(self, changes):
        """None means that the cache was listed again."""
        self._loop.on_changes(changes)

    def keys(self):
        return sorted(set(self.controller.keys(self.view)), key=str)

    def wake(self, key):
        self._loop.wake(key)

    def work_soon(self):
        if self._loop.queue and not self._busy:
            self._busy = True
            self.later(0.02 + self.clock.latency(), self._decide)

    def later(self, seconds, action, *args):
        self.clock.after(seconds, self._in_term, self.token, action, args)

    def _in_term(self, token, action, args):
        if self.alive and token and token == self.token:
            if self.awake:
                action(*args)
            else:
                self.later(self.frozen_until - self.clock.time, action, *args)

    def before_deciding(self):
        """For a subclass, to bring up to date what its controller reads besides the view."""

    def _decide(self):
        self.before_deciding()
        if batch := self._loop.decide():
            # Once sent, it arrives whatever becomes of its writer.
            self.clock.after(self.clock.latency(), self._land, self._loop.prepare(batch), batch)
        else:
            self._done()

    def _land(self, commit, batch):
        clock, mine = self.clock, self.alive and commit.token == self.token
        try:
            outcome = None if self.region.store_down else self.store.commit(commit)
        except NotLeader:
            outcome = None
        except Conflict as conflict:
            clock.log(f"{self.region.name} {self.name}", f"{conflict.subject}: {conflict}")
            if mine:
                self.later(0.01, self._answered, batch, conflict)
            return
        if not mine:
            return
        if outcome is None or clock.small_fault(0.03):
            self.end_term("its commit was refused, or its outcome is unknown")
        elif clock.small_fault(0.03):
            self.region.crash(self)
        elif clock.small_fault(0.5):
            clock.log(f"{self.region.name} {self.name}", "loses the reply, and asks again")
            self.later(0.05, self._land, commit, batch)
        else:
            if isinstance(outcome, Entry):
                self.region.publish(outcome, self)
            self._in_term(self.token, self._answered, (batch,))

    def _answered(self, batch, conflict=None):
        if self.region.store_down:
            self.end_term("it cannot read the store")
            return
        self.catch_up()
        if conflict:
            self._loop.refused(batch, conflict)
        else:
            self._loop.committed(batch)
        self._done()

    def _done(self):
        self._busy = False
        self.work_soon()
