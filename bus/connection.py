"""The real backend: the store on Redis, with its commits announced on NATS."""

import asyncio
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager

import structlog
from prometheus_client import Counter, Histogram

from covey.bus.errors import Conflict, Refused, Unavailable, Unsuitable
from covey.bus.messaging import subjects
from covey.bus.messaging.client import Message, Messenger
from covey.bus.settings import ControlPlaneSettings
from covey.bus.store.client import Store
from covey.bus.store.commit import Commit, Position
from covey.bus.store.wire import Entry
from covey.common.background import first_to_end

log = structlog.get_logger()

_COMMITS = Counter(
    "covey_commits",
    "Commits, by result: ok, conflict, refused or unavailable",
    ["writer", "result"],
)
_COMMIT_SECONDS = Histogram(
    "covey_commit_duration_seconds",
    "Time for Redis to answer a commit, or to be given up on",
    ["writer"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)


class Bus(Store):
    """Keep `run` going for as long as it is used."""

    def __init__(self, settings: ControlPlaneSettings, name: str) -> None:
        super().__init__(
            settings.redis_url, ca_file=settings.ca_file, replicas=settings.redis_replicas
        )
        self._subject = subjects.commits(settings.region)
        self._watchers: list[Callable[[Entry | None], None]] = []
        self.messenger = Messenger(settings.nats_url, name, settings.ca_file)
        self.messenger.subscribe(self._subject, self._receive)
        self.messenger.on_connect.append(lambda: self._notify(None))

    async def run(self) -> None:
        try:
            await first_to_end(self.messenger.run(), self._check_redis())
        finally:
            await self.close()

    def watch(self, receive: Callable[[Entry | None], None]) -> None:
        self._watchers.append(receive)

    async def commit(self, commit: Commit) -> Entry | Position:
        with measured_commit(commit.writer):
            outcome = await super().commit(commit)
        # An empty message sends the watchers to the log.
        text = outcome.text if isinstance(outcome, Entry) else b""
        self.messenger.send(self._subject, text if len(text) <= self.messenger.max_payload else b"")
        await self.messenger.yield_to_flusher()
        return outcome

    def _receive(self, message: Message) -> None:
        self._notify(Entry.parse(message.data) if message.data else None)

    def _notify(self, entry: Entry | None) -> None:
        for receive in self._watchers:
            receive(entry)

    async def _check_redis(self) -> None:
        """A Redis that is unsuitable from the start ends the process. Later, that is an outage."""
        while True:
            try:
                await self.pool.check()
                break
            except Unsuitable:
                raise
            except Unavailable:
                await asyncio.sleep(1)
        await self._warn_if_not_durable()

    async def _warn_if_not_durable(self) -> None:
        while True:
            try:
                for warning in await self.durability_warnings():
                    log.warning(warning)
                await asyncio.sleep(3600)
            except Unavailable:
                await asyncio.sleep(1)


@contextmanager
def measured_commit(writer: str) -> Generator[None]:
    began, result = time.monotonic(), None
    try:
        yield
        result = "ok"
    except Refused as refusal:
        result = "conflict" if isinstance(refusal, Conflict) else "refused"
        raise
    except Unavailable:
        result = "unavailable"
        raise
    finally:
        if result:
            _COMMIT_SECONDS.labels(writer).observe(time.monotonic() - began)
            # The others are there at zero, since `rate` misses a series' first step.
            for each in ("ok", "conflict", "refused", "unavailable"):
                _COMMITS.labels(writer, each).inc(each == result)
