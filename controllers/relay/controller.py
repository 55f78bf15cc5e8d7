"""The relay as a controller. It reconciles no keys: all its work is the I/O of leading."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

import structlog
from prometheus_client import Gauge

from covey.bus.cache.view import Change, View
from covey.bus.connection import Bus
from covey.bus.errors import Unavailable
from covey.bus.feed.writer import FeedWriter, Retention
from covey.common.background import first_to_end
from covey.controllers.relay.cursor import Cursor
from covey.controllers.relay.publisher import READER, Publisher, StreamChanged, saved_checkpoint
from covey.controllers.runtime.controller import Controller, Term
from covey.controllers.settings import ControllerSettings

log = structlog.get_logger()

LAG = Gauge("covey_relay_lag_commits", "Commits in the store that are not yet in the event feed")

_MEASURE_SECONDS = 2
_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 5


class Relay(Controller[str]):
    name = READER
    watches = ()

    def __init__(self, settings: ControllerSettings, bus: Bus) -> None:
        retention = Retention(
            settings.events_max_age, settings.events_max_bytes, settings.events_replicas
        )
        self._bus = bus
        self._region = settings.region
        self._feed = FeedWriter(settings.nats_url, settings.region, retention, settings.ca_file)
        self._publisher: Publisher | None = None
        self._pause = 0.0
        self._committed = asyncio.Event()
        bus.watch(lambda _: self._committed.set())

    def keys(self, view: View) -> Iterable[str]:
        return ()

    def affected(self, view: View, change: Change) -> Iterable[str]:
        """A cache that it shares with other controllers reports their kinds' changes to it."""
        return ()

    async def attend(self) -> None:
        await first_to_end(self._feed.messenger.run(), self._measure_lag())

    async def prepare(self) -> None:
        await asyncio.sleep(self._pause)
        await self._feed.messenger.connected.wait()

    async def lead(self, term: Term[str], started: Callable[[], None]) -> None:
        """A NATS error ends the term, since another copy may still reach NATS."""
        while True:
            publisher = Publisher(self._bus, self._feed, self._region, lambda: term.valid)
            self._pause = min(2 * self._pause + _RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
            await publisher.open()
            self._publisher, self._pause = publisher, 0
            started()
            try:
                await publisher.run(self._committed)
            except StreamChanged:
                log.info("the stream's end has moved; finding it again")
            finally:
                self._publisher = None
                with suppress(Unavailable, TimeoutError):
                    async with asyncio.timeout(0.5):
                        await publisher.save()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _measure_lag(self) -> None:
        """A standby measures too, so that the lag shows while nobody can lead."""
        position = None
        while True:
            with suppress(Unavailable):
                head = (await self._bus.read_log(None)).head
                reached = (
                    self._publisher.reached
                    if self._publisher
                    else await saved_checkpoint(self._bus)
                )
                if reached and isinstance(reached.place, Cursor):
                    position = reached.place.position
                LAG.set(max(0, head.sequence - (position.sequence if position else 0)))
            await asyncio.sleep(_MEASURE_SECONDS)
