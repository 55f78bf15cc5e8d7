"""Moves the store's log into the stream, from wherever the last leader left off."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator

import structlog

from covey.bus.connection import Bus
from covey.bus.errors import NotLeader
from covey.bus.feed.stream import JetStreamError
from covey.bus.feed.writer import FeedWriter, Publication
from covey.bus.store.snapshot import take_snapshot
from covey.bus.store.wire import Entry
from covey.common.background import wait_for_event
from covey.controllers.relay.cursor import (
    BEGINNING,
    Checkpoint,
    Cursor,
    ResetReason,
    parse_resume_point,
    reset_reason,
    resume,
)
from covey.controllers.relay.events import KINDS, EventEncoder

log = structlog.get_logger()

READER = "relay"

_BATCH_EVENTS = 256
_BATCH_BYTES = 2**20
_CHECKPOINT_SECONDS = 1.0
"""How often the stream is checked and the checkpoint saved, which costs Redis a disk write."""


class StreamChanged(Exception):
    """The stream does not end where this publisher left it. A new one can find out why."""


async def saved_checkpoint(store: Bus) -> Checkpoint | None:
    note = await store.bookmark_note(READER)
    return Checkpoint.parse(note) if note else None


class Publisher:
    """Call `open`, then `run` until it raises. After that, make a new one."""

    def __init__(
        self, store: Bus, feed: FeedWriter, region: str, leading: Callable[[], bool]
    ) -> None:
        self._store = store
        self._feed = feed
        self._leading = leading
        self._encoder = EventEncoder(region, feed.largest_body)
        self._saved: Checkpoint | None = None
        self._has_appended = False
        self.reached = Checkpoint(0, BEGINNING)

    async def open(self) -> None:
        # The checkpoint first, so that it can be ahead of the stream only if that has lost events.
        self._saved = await saved_checkpoint(self._store)
        length = await self._feed.length()
        if length is None:
            await self._feed.create()
        else:
            try:
                await self._feed.configure()
            except JetStreamError as error:
                log.error("the stream keeps its old retention", problem=str(error))
        length = length or 0
        note = await self._feed.note_at(length) if length else None
        self.reached = Checkpoint(length, resume(self._saved, length, note))

    async def run(self, committed: asyncio.Event) -> None:
        checkpoint_at = 0.0
        while True:
            caught_up = await self._step()
            if time.monotonic() >= checkpoint_at:
                await self.save()
                if await self._feed.length() != self.reached.length:
                    raise StreamChanged
                checkpoint_at = time.monotonic() + _CHECKPOINT_SECONDS
            if caught_up:
                await wait_for_event(committed, max(0, checkpoint_at - time.monotonic()))

    async def save(self) -> None:
        """Save the checkpoint in the store, which lets the log be trimmed up to it."""
        reached = self.reached
        if reached != self._saved and self._leading():
            if isinstance(reached.place, Cursor):
                keep_from = reached.place.position
            else:
                keep_from = (await self._store.read_log(None)).head
            await self._store.bookmark(READER, keep_from, str(reached))
            self._saved = reached

    async def _step(self) -> bool:
        """Publish a page of the log, or a snapshot. Returns whether that was all there is."""
        place = self.reached.place
        if isinstance(place, ResetReason):
            await self._reset(place)
            return False
        page = await self._store.read_log(place.position)
        if broken := reset_reason(place, page):
            self.reached = self.reached._replace(place=broken)
            return False
        # A cursor's extra events are of its own era, so the next era's entries wait their turn.
        era = place.position.era
        entries = [each for each in page.entries if not place.extra or each.position.era == era]
        await self._relay(entries, place)
        return not entries or (entries[-1].position == page.head and not place.extra)

    async def _relay(self, entries: list[Entry], cursor: Cursor) -> None:
        position, published = cursor

        def unpublished() -> Iterator[Publication]:
            nonlocal position, published
            for entry in entries:
                events = self._encoder.commit(entry)
                yield from events[published:]
                position, published = entry.position, max(0, published - len(events))

        await self._publish(unpublished())
        self.reached = self.reached._replace(place=Cursor(position, published))

    async def _reset(self, why: ResetReason) -> None:
        log.warning("the feed starts over with a snapshot", reason=why.message)
        await self.save()
        # A position that no event has had, so that sequences rise even if nothing has changed.
        await self._store.advance(READER)
        if snapshot := await take_snapshot(self._store, KINDS):
            await self._publish(self._encoder.reset(why, snapshot, self._store.now()))
            await self.save()

    async def _publish(self, events: Iterable[Publication]) -> None:
        batch: list[Publication] = []
        size = 0
        for event in events:
            batch.append(event)
            size += len(event.body)
            # The first goes alone: only a batch's last message is told why it was refused.
            if len(batch) == _BATCH_EVENTS or size > _BATCH_BYTES or not self._has_appended:
                await self._append(batch)
                batch, size = [], 0
        if batch:
            await self._append(batch)

    async def _append(self, batch: list[Publication]) -> None:
        if not self._leading():
            raise NotLeader(f"{READER} no longer holds its lease")
        if not await self._feed.append(self.reached.length, batch):
            raise StreamChanged
        self._has_appended = True
        self.reached = Checkpoint(
            self.reached.length + len(batch), parse_resume_point(batch[-1].note)
        )
