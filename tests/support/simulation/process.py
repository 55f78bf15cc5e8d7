"""One copy of a controller: a stale view, a lease, a queue, and commits that may go wrong."""

from covey.bus.errors import Conflict, NotLeader
from covey.controllers import Moment
from tests.support.simulation.invariants import QUIET, require
from tests.support.simulation.store import Entry, Replica

LEASE = 6.0
_AUDITED = ("scheduler", "status", "replicated-orchestrator", "global-orchestrator")
"""These are given a full pass whenever they come to rest, and the others at the end."""


class Process:
    def __init__(self, region, controller):
        self.region, self.controller, self.name = region, controller, controller.name
        self.clock, self.store = region.clock, region.store
        self.cache = Replica(controller.watches)
        self.alive = True
        self.frozen_until = 0.0
        self.token = self._era = self._began = self._audited = None
        self._expires = 0.0
        self.queue, self.timers = {}, {}
        self._busy = False

    @property
    def view(self):
        return self.cache.view

    @property
    def awake(self):
        return self.alive and self.clock.time >= self.frozen_until

    @property
    def valid(self):
        """What it believes, which the store may not."""
        leads = self.token and self.cache.position.era == self._era
        return leads and self.awake and self.clock.time < self._expires

    def tick(self):
        """Check the head, and keep or seek the lease."""
        if not self.awake:
            return
        if self.token and self.clock.time >= self._expires:
            self.end_term("its lease ran out")
        if self.region.store_down or self.clock.mishap():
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
        for key in self.keys():
            if key not in self.timers:
                for change in self.controller.reconcile(self.view, key, self.moment()).changes:
                    require(False, QUIET, f"{self.name} was not woken", *filter(None, change))

    def begin_term(self, token):
        self.token, self._era, self._began = token, self.cache.position.era, self.clock.now()
        self.noticed(None)

    def end_term(self, why):
        self.clock.tell(f"{self.region.name} {self.name}", f"steps down: {why}")
        if not self.region.store_down:
            self.store.lease("release", self.name, self.token)
        self.token, self.queue, self.timers, self._busy = None, {}, {}, False

    def hear(self, entry):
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
        if entries is None or (len(entries) > 8 and self.clock.mishap(3)):  # The log was trimmed.
            self.cache.relist(self.store)
            if self.token:
                self.noticed(None)
        else:
            for entry in entries:
                self._apply(entry)

    def _apply(self, entry):
        changes = self.cache.apply(entry)
        if changes and self.token:
            self.noticed(changes)

    def noticed(self, changes):
        """None stands for anything at all."""
        if changes is None:
            self.wake(*self.keys())
        for change in changes or ():
            self.wake(*self.controller.affected(self.view, change))

    def keys(self):
        return sorted(set(self.controller.keys(self.view)), key=str)

    def wake(self, *keys):
        for key in keys:
            self.queue[key] = None
        if self.queue and not self._busy:
            self._busy = True
            self._later(0.02 + self.clock.latency(), self._decide)

    def _later(self, seconds, action, *args):
        self.clock.after(seconds, self._in_term, self.token, action, args)

    def _in_term(self, token, action, args):
        if self.alive and token and token == self.token:
            if self.awake:
                action(*args)
            else:
                self._later(self.frozen_until - self.clock.time, action, *args)

    def _ring(self, key, at):
        if self.timers.get(key) == at:
            del self.timers[key]
            self.wake(key)

    def moment(self):
        return Moment(self.clock.now(), self.clock.random, self._began)

    def _decide(self):
        """Each key on top of those before it, as the runtime does."""
        keys, self.queue, moment = list(self.queue), {}, self.moment()
        changes, guards, unseen, again = [], [], [], []
        with self.view.supposing() as suppose:
            for key in keys:
                while unseen:
                    suppose(unseen.pop())
                decision = self.controller.reconcile(self.view, key, moment)
                self.region.checks.decided(self.name, self.view, decision)
                if not (at := decision.wake_at):
                    self.timers.pop(key, None)
                elif self.timers.get(key) != at:
                    self.timers[key] = at
                    self._later((at - moment.now).total_seconds(), self._ring, key, at)
                if decision.changes:
                    changes += decision.changes
                    guards += decision.guards
                    if not decision.final:
                        unseen = decision.changes[::-1]
                        again.append(key)
        if not changes:
            self._done(())
            return
        commit = self.cache.prepare(self.name, changes, guards, self.token)
        # Once sent, it arrives whatever becomes of its writer.
        self.clock.after(self.clock.latency(), self._land, commit, keys, again)

    def _land(self, commit, keys, again):
        clock, mine = self.clock, self.alive and commit.token == self.token
        try:
            outcome = None if self.region.store_down else self.store.commit(commit)
        except NotLeader:
            outcome = None
        except Conflict as conflict:
            clock.tell(f"{self.region.name} {self.name}", f"{conflict.subject}: {conflict}")
            if mine:
                self._later(0.01, self._answered, keys)
            return
        if not mine:
            return
        if outcome is None or clock.mishap(0.03):
            self.end_term("its commit was refused, or its outcome is unknown")
        elif clock.mishap(0.03):
            self.region.crash(self)
        elif clock.mishap(0.5):
            clock.tell(f"{self.region.name} {self.name}", "loses the reply, and asks again")
            self._later(0.05, self._land, commit, keys, again)
        else:
            if isinstance(outcome, Entry):
                self.region.publish(outcome, self)
            self._in_term(self.token, self._answered, (again,))

    def _answered(self, again):
        if self.region.store_down:
            self.end_term("it cannot read the store")
            return
        self.catch_up()
        self._done(again)

    def _done(self, again):
        self._busy = False
        self.wake(*again)
