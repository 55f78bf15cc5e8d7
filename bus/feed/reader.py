"""The event feed's stream, read by message number, so that no consumer is made or left behind."""

import asyncio
import base64
import json
import time
from collections import OrderedDict
from typing import Any, NamedTuple

from covey.bus.errors import Unavailable
from covey.bus.feed.stream import Stream
from covey.bus.messaging.client import Messenger
from covey.common.background import wait_for_event
from covey.schemas.api.events import RESET

PAGE = 64

_CACHE_BYTES = 16 * 2**20
_MIN_POLL, _MAX_POLL = 0.02, 0.5
"""Seconds between polls of the stream's end. The interval grows while nothing happens."""


class FeedEvent(NamedTuple):
    """An event as it was published, and what readers choose it by."""

    number: int
    position: str
    type: str
    namespace: str | None
    name: str | None
    service: str | None
    text: bytes
    job: str | None = None
    run: str | None = None

    @property
    def is_reset(self) -> bool:
        return self.type == RESET

    @property
    def kind(self) -> str:
        return self.type.split(".")[1]


class StreamState(NamedTuple):
    """The numbers of the messages that are kept. With none, `first` is past `last`."""

    first: int
    last: int
    generation: int
    """Changes whenever a number may have come to mean another message."""


class FeedReader:
    """Shared by a process's readers: those that keep up cost NATS no more than one does."""

    def __init__(self, messenger: Messenger, region: str) -> None:
        self._stream = Stream(messenger, region)
        self._state = StreamState(1, 0, 0)
        self._created: str | None = None
        self._generation = 0
        self._asked_at = self._active_at = float("-inf")
        self._asking, self._fetching = asyncio.Lock(), asyncio.Lock()
        self._cache: OrderedDict[int, FeedEvent] = OrderedDict()
        self._cached_bytes = 0
        self._waiters: set[asyncio.Event] = set()
        self._timeouts: set[asyncio.Timeout] = set()
        self._closed = False
        messenger.on_connect.append(self._invalidate)

    def wake(self, _: object = None) -> None:
        """Have waiting readers poll at once, since events are likely to follow."""
        self._active_at = time.monotonic()
        for waiter in self._waiters:
            waiter.set()

    def close(self) -> None:
        """End every read, since the answers that they wait for may never come."""
        self._closed = True
        while self._timeouts:
            self._timeouts.pop().reschedule(0)
        self.wake()

    def check_open(self) -> None:
        if self._closed:
            raise Unavailable("the API is shutting down")

    async def state(self, max_age: float = 0) -> StreamState:
        since = time.monotonic() - max_age
        async with self._asking:
            if self._asked_at <= since:
                asked_at = time.monotonic()
                info = await self._ask("INFO")
                kept: dict[str, int] = info["state"] if info else {"first_seq": 1, "last_seq": 0}
                created = info["created"] if info else None
                if self._created not in (None, created) or kept["last_seq"] < self._state.last:
                    self._invalidate()
                self._created, self._asked_at = created, asked_at
                self._state = StreamState(
                    kept["first_seq"] or 1, kept["last_seq"], self._generation
                )
            return self._state

    async def wait_for_more(self, known: StreamState, seconds: float) -> StreamState:
        """The stream's state once it has grown beyond `known`, or else after that long."""
        deadline = time.monotonic() + seconds
        waiter = asyncio.Event()
        self._waiters.add(waiter)
        try:
            while True:
                pause = min(max(time.monotonic() - self._active_at, _MIN_POLL), _MAX_POLL)
                state = _same_generation(known, await self.state(pause / 2))
                if state.last > known.last:
                    self._active_at = time.monotonic()
                    return state
                if self._closed or (left := deadline - time.monotonic()) <= 0:
                    return state
                await asyncio.sleep(_MIN_POLL)
                await wait_for_event(waiter, min(pause - _MIN_POLL, left))
        finally:
            self._waiters.remove(waiter)

    async def read(self, known: StreamState, numbers: range) -> list[FeedEvent | None]:
        """None stands for a message that is no longer kept. Ask for at most a `PAGE`."""
        await asyncio.sleep(0)  # A reader with much to catch up on must not hold the loop.
        if known.generation == self._generation and all(n in self._cache for n in numbers):
            return [self._cache[n] for n in numbers]
        async with self._fetching:
            found = {number: self._cache.get(number) for number in numbers}
            missing = [number for number, event in found.items() if event is None]
            fetched = await asyncio.gather(*map(self._fetch, missing))
            # Asked afterwards, this shows that they all came from the stream that is `known`.
            _same_generation(known, await self.state(0 if missing else _MAX_POLL))
            for event in filter(None, fetched):
                found[event.number] = event
                self._add_to_cache(event)
            return list(found.values())

    async def _fetch(self, number: int) -> FeedEvent | None:
        answer = await self._ask("MSG.GET", {"seq": number})
        return _parse_event(number, base64.b64decode(answer["message"]["data"])) if answer else None

    async def _ask(self, verb: str, query: object = None) -> dict[str, Any] | None:
        self.check_open()
        limit = asyncio.timeout(None)  # Only `close` makes it expire.
        try:
            async with limit:
                self._timeouts.add(limit)
                return await self._stream.find(verb, query)
        except (Unavailable, TimeoutError) as error:
            self.check_open()
            raise Unavailable(f"cannot read the event feed: {error}") from None
        finally:
            self._timeouts.discard(limit)

    def _add_to_cache(self, event: FeedEvent) -> None:
        self._cache[event.number] = event
        self._cached_bytes += len(event.text)
        while self._cached_bytes > _CACHE_BYTES:
            self._cached_bytes -= len(self._cache.popitem(last=False)[1].text)

    def _invalidate(self) -> None:
        self._generation += 1
        self._asked_at = float("-inf")
        self._cache.clear()
        self._cached_bytes = 0


def _same_generation(known: StreamState, state: StreamState) -> StreamState:
    if state.generation != known.generation:
        raise Unavailable("the event feed was interrupted; resume from the last position")
    return state


def _parse_event(number: int, text: bytes) -> FeedEvent:
    event = json.loads(text)
    data = event["data"]
    metadata = data.get("metadata", {})
    name = metadata.get("name")
    owner = metadata.get("owner")  # An event that was too large has no spec.
    service = data.get("spec", {}).get("service") or (owner and owner["name"])
    if data.get("kind") == "Service":
        service = name
    elif owner and owner["kind"] != "Service":
        service = None  # A task's `spec.service` names its owner, whatever the kind.
    heading = number, event["sequence"], event["type"], metadata.get("namespace"), name
    return FeedEvent(*heading, service, text, *_job_and_run(data, name, owner or {}))


def _job_and_run(
    data: dict[str, Any], name: str | None, owner: dict[str, str]
) -> tuple[str | None, str | None]:
    spec = data.get("spec", {})
    if data.get("kind") == "Job":
        return name, None
    if data.get("kind") == "Run":
        return spec.get("job") or owner.get("name"), name
    if owner.get("kind") == "Run":
        return spec["attempt"]["job"] if spec.get("attempt") else None, owner["name"]
    return None, None
