"""The API's access to the store: fresh reads, waiting for a change, and the one way to write."""

import asyncio
import time
from collections.abc import Callable
from random import SystemRandom
from typing import TypeVar

import structlog

from covey.api.auth.caller import CALLER
from covey.api.server.limits import Capacity, Quota
from covey.api.server.responses import EncodedTasks
from covey.api.settings import ApiSettings
from covey.bus.cache.cache import Cache
from covey.bus.cache.view import Change, View
from covey.bus.connection import Bus
from covey.bus.crypto.keyring import Keyring
from covey.bus.crypto.sealing import ClusterIdentity
from covey.bus.errors import Conflict, Unavailable
from covey.bus.feed.reader import FeedReader
from covey.bus.messaging.peers import Peers
from covey.bus.store.side_hash import cluster_identity
from covey.common.background import first_to_end, open_files_limit, wait_for_event
from covey.controllers.domain.audit import with_author
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas.objects.kind_info import API
from covey.schemas.objects.kinds import KINDS, Kind
from covey.schemas.objects.region import Region

log = structlog.get_logger()

T = TypeVar("T")

_WRITE_TRIES = 20
_TIMEOUT_SECONDS = 8
"""Without it, requests would queue one Redis timeout after another."""


class ApiContext:
    """Keep `run` going for as long as it is used."""

    def __init__(self, settings: ApiSettings) -> None:
        self.region = settings.region
        self.settings = settings
        self.keyring = Keyring(settings.secrets_key, "the API")
        self.bus = Bus(settings, API)
        self.bus.messenger.expect_replies()
        self.peers = Peers(self.bus, self.region)
        self.cache = Cache(self.bus, KINDS.values())
        self.cache.listeners.append(self._wake)
        self.feed = FeedReader(self.bus.messenger, self.region)
        self.cache.listeners.append(self.feed.wake)
        self.encoded_tasks = EncodedTasks(self.cache)
        self.capacity = Capacity.within(open_files_limit(), settings.max_streams)
        limits = self.capacity.streams, settings.max_streams
        self.streams = Quota("event streams", *limits)
        self._waits = Quota("requests that wait for a change", *limits)
        self._random = SystemRandom()
        self._waiters: dict[tuple[Kind, str], set[asyncio.Event]] = {}
        self._writing = asyncio.Lock()
        self._stopping = False

    async def run(self) -> None:
        await first_to_end(self.bus.run(), self.cache.run(), self.peers.run())

    async def drop_old_peers(self) -> None:
        """Hang up on regions that were removed, or added again with other credentials."""
        regions = self.cache.view.all(Region).values()
        await self.peers.keep_only({region.spec.credentials for region in regions})

    async def identity(self) -> ClusterIdentity:
        return await cluster_identity(self.bus, self.settings.cluster_seed)

    async def fresh(self) -> View:
        """A view with every commit made before the call. Never keep it across an `await`."""
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await self.cache.catch_up()
        except TimeoutError:
            raise Unavailable(f"could not read the store within {_TIMEOUT_SECONDS}s") from None
        self._check_caller()
        return self.cache.view

    def _check_caller(self) -> None:
        """A request can outlast its token, as it waits for a change or sends a slow body."""
        if sender := CALLER.get():
            sender.require_valid(self.cache.view, self.bus.now())

    async def write(self, decide: Callable[[View, Decision, Moment], T]) -> T:
        """Commit what `decide` writes, deciding again if the store moved on meanwhile."""
        await self.fresh()
        tries = 0
        async with self._writing:  # So that this process's own requests do not conflict.
            while True:
                self._check_caller()
                decision = Decision()
                result = decide(self.cache.view, decision, Moment(self.bus.now(), self._random))
                try:
                    if decision.changes:
                        await self._commit(decision)
                    return result
                except Conflict:
                    if (tries := tries + 1) == _WRITE_TRIES:
                        raise

    async def _commit(self, decision: Decision) -> None:
        sender = CALLER.get()
        if sender and sender.stored:
            decision.guard(sender.stored, "metadata")  # Nothing lands after a revocation.
        by = sender.name if sender else None
        changes = with_author(decision.changes, by)
        commit = self.cache.prepare(API, changes, decision.guards, private=decision.private)
        await self.cache.commit(commit)
        done: dict[str, list[str]] = {}
        for kind, key, old, new, _ in commit.writes:
            verb = "created" if old is None else "deleted" if new is None else "updated"
            done.setdefault(verb, []).append(f"{kind.__name__} {key}")
        log.info("stored a change", by=by, **done)

    async def changed(self, kind: Kind, key: str, after: int, seconds: float) -> None:
        """Return once the object is gone or at another revision, or the time has passed."""
        deadline = time.monotonic() + seconds
        event = asyncio.Event()
        waiters = self._waiters.setdefault((kind, key), set())
        waiters.add(event)
        try:
            with self._waits.one():
                await self.fresh()
                while not self._stopping and (left := deadline - time.monotonic()) > 0:
                    obj = self.cache.view.get(kind, key)
                    # Not "newer": a rewound store counts from an earlier revision.
                    if obj is None or self.cache.with_revision(obj).metadata.revision != after:
                        return
                    await wait_for_event(event, left)
        finally:
            waiters.remove(event)
            if not waiters:
                del self._waiters[kind, key]

    def stop_waiting(self) -> None:
        """End every wait, so that none holds up a shutdown."""
        self._stopping = True
        self._wake(None)
        self.feed.close()

    def _wake(self, changes: list[Change] | None) -> None:
        if not self._waiters:
            return
        touched = (
            self._waiters
            if changes is None
            else ((type(change.obj), change.obj.metadata.key) for change in changes)
        )
        for waited in touched:
            for event in self._waiters.get(waited, ()):
                event.set()
