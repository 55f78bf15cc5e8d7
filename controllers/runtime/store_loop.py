"""A built-in controller's loop: take keys, decide, and commit the decisions in batches."""

import asyncio
import time
from datetime import UTC, datetime

import structlog

from covey.bus.backend import Backend
from covey.bus.cache.cache import Cache
from covey.bus.cache.view import Change, K, View
from covey.bus.errors import Conflict, NotLeader, Refused, StoreFull
from covey.bus.store.commit import Commit, adds_objects
from covey.bus.store.lease import Lease
from covey.controllers.runtime.controller import Controller
from covey.controllers.runtime.decision import BATCH_OBJECTS, Decision, Moment
from covey.controllers.runtime.loop import QUIET_CONFLICTS, RECONCILE_SECONDS, ReconcileLoop

log = structlog.get_logger()

Batch = list[tuple[K, Decision]]


class StoreLoop(ReconcileLoop[K]):
    """Every step but sending the commit is synchronous, and the simulation runs those steps too."""

    batch_seconds = 0.05
    """How long deciding may keep the event loop from everything else."""

    def __init__(
        self, controller: Controller[K], backend: Backend, cache: Cache, lease: Lease
    ) -> None:
        super().__init__(controller, controller.name, backend.now())
        self._backend = backend
        self._cache = cache
        self._lease = lease
        self._era: int | None = None

    @property
    def view(self) -> View:
        return self._cache.view

    @property
    def valid(self) -> bool:
        """A new era voids the lease, and the view can show that before a renewal does."""
        return self._lease.valid and self._cache.position.era == self._era

    @property
    def era_began(self) -> datetime:
        return datetime.fromtimestamp(self._cache.position.era / 1000, UTC)

    def now(self) -> datetime:
        return self._backend.now()

    async def run(self) -> None:
        """Work until something raises. The view first takes in all that earlier terms wrote."""
        await self._cache.catch_up()
        self._era = self._cache.position.era
        try:
            await self._follow(self._cache.listeners)
        finally:
            self._queue.close()

    async def _take_keys(self) -> None:
        seconds = RECONCILE_SECONDS.labels(self._controller.name)
        while True:
            if not self._queue.resyncing:
                self._lease.settle()
            await self._queue.wait()
            with seconds.time():
                if batch := self.decide():
                    await self._commit(batch)
            await asyncio.sleep(0)

    def decide(self) -> Batch[K]:
        """Decide for the queued keys, each on top of the ones before. Empty if none writes."""
        batch: Batch[K] = []
        moment = Moment(self.now(), self._random, self._began, self.era_began)
        deadline = time.monotonic() + self.batch_seconds
        objects = quiet = 0
        unseen: list[Change] = []
        finished: set[K] = set()
        deleted: set[tuple[type, str]] = set()
        with self.view.supposing() as suppose:
            for key in self._queue.drain():
                if key in finished:
                    continue
                while unseen:
                    suppose(unseen.pop())
                if (decision := self._reconcile(key, moment)) is None:
                    break
                if deleted and not deleted.isdisjoint(decision.created()):
                    # One commit would merge the two into an update of the old object.
                    self._queue.add(key)
                    break
                wait = decision.wake_at and (decision.wake_at - moment.now).total_seconds()
                self._queue.schedule(key, wait)
                if decision.changes:
                    batch.append((key, decision))
                    objects += len(decision.changes)
                    deleted.update(decision.deleted())
                    if decision.final:
                        finished.add(key)
                    else:
                        unseen = decision.changes[::-1]
                elif batch:
                    # It may have had nothing to do only because of writes that are yet to land.
                    batch.append((key, decision))
                else:
                    self._queue.succeeded(key)
                    quiet += 1
                if objects >= BATCH_OBJECTS or time.monotonic() > deadline:
                    break
        self._count("ok", quiet)
        return batch

    def _reconcile(self, key: K, moment: Moment) -> Decision | None:
        try:
            return self._controller.reconcile(self.view, key, moment)
        except Exception:
            log.exception("a decision failed", key=key)
            self._count("error")
            self._queue.failed(key)
            return None

    async def _commit(self, batch: Batch[K]) -> None:
        try:
            await self._cache.commit(self.prepare(batch))
        except NotLeader:
            raise
        except StoreFull as refusal:
            self._retry_when_full(batch, refusal)
        except Refused as refusal:
            self.refused(batch, refusal)
        else:
            self.committed(batch)

    def prepare(self, batch: Batch[K]) -> Commit:
        writing = [decision for _, decision in batch if decision.changes]
        return self._cache.prepare(
            self._controller.name,
            (change for decision in writing for change in decision.changes),
            (guard for decision in writing for guard in decision.guards),
            token=self._lease.token,
            private={id_: value for each in writing for id_, value in each.private.items()},
        )

    def committed(self, batch: Batch[K]) -> None:
        self._count("ok", len(batch))
        for key, decision in batch:
            self._queue.succeeded(key)
            if decision.changes and not decision.final:
                self._queue.add(key)

    def refused(self, batch: Batch[K], refusal: Refused) -> None:
        """Only the keys at fault back off, so that one of them cannot hold up the rest."""
        stale = isinstance(refusal, Conflict)
        for key, decision in batch:
            if refusal.subject is None or refusal.subject in decision.subjects():
                self._count("conflict" if stale else "error")
                if self._queue.failed(key) > QUIET_CONFLICTS or not stale:
                    log.warning("the store refused a decision", key=key, problem=str(refusal))
            else:
                self._queue.add(key)

    def _retry_when_full(self, batch: Batch[K], refusal: StoreFull) -> None:
        """Keys that create nothing go on without the others, so that statuses stay current."""
        log.warning("cannot create objects", problem=str(refusal))
        for key, decision in batch:
            if adds_objects(decision.changes):
                self._count("error")
                self._queue.failed(key)
            else:
                self._queue.add(key)
