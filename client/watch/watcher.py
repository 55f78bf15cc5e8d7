"""A watch: list, follow the feed from there, and list again after a break."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Generic, cast

from covey.client.errors import Gone, Invalid, Unavailable
from covey.client.paths import plural
from covey.client.transport import Transport
from covey.client.watch.events import LAST_RETRY, EventStream, OnOutage
from covey.client.watch.filter import Change, Scope, Snapshot, WatchFilter, object_of
from covey.schemas import Deployment, Health, Service, Task, Volume
from covey.schemas.api.core import Leaders, ObjectList
from covey.schemas.api.events import RESET, Event
from covey.schemas.api.served import with_health, with_served_status
from covey.schemas.objects.kinds import S

_LEADERS_SECONDS = 0.05
"""Events that arrive within this time share one check of which controllers have a leader."""


class Watcher(Generic[S]):
    def __init__(
        self, transport: Transport, kind: type[S], scope: Scope, on_outage: OnOutage | None
    ) -> None:
        if scope.node is not None and kind not in (Task, Volume):
            raise Invalid("node: applies only to tasks and volumes", 400)
        self._transport = transport
        self._kind = kind
        self._scope = scope
        self._filter = WatchFilter[S](scope)
        self._by_service_labels = (
            bool(scope.selector) and kind in (Task, Deployment) and not (scope.job or scope.run)
        )
        if self._by_service_labels:
            query = {**scope.query, "kind": [plural(kind), plural(Service)]}
        else:
            query = {**scope.query, "kind": plural(kind), "name": scope.name}
        self._stream = EventStream(transport, query, None, on_outage)
        self._listed_at = 0.0
        self._leaders = frozenset[str]()
        self._stale_reason: str | None = None
        """Why services' health in the feed may be out of date."""

    async def run(self, after: str | None) -> AsyncGenerator[Snapshot[S] | Change[S]]:
        stream, reset = self._stream, None
        if after is None:
            stream.position = await self._relist()
            stream.started = True
            yield Snapshot(list(self._filter.matching.values()), stream.position)
        else:
            stream.position = after
            await self._list_services()
        while True:
            try:
                async with aclosing(self._changes()) as changes:
                    async for change in changes:
                        yield change
            except Gone as error:
                if not stream.started:
                    raise
                reset = str(error).partition(";")[0]
            while True:
                await asyncio.sleep(self._listed_at + LAST_RETRY - time.monotonic())
                try:
                    stream.position = await self._relist()
                    break
                except Unavailable as error:
                    stream.report(error)
                for change in await self._health_changes():
                    yield change
            yield Snapshot(list(self._filter.matching.values()), stream.position, reset)

    async def _changes(self) -> AsyncGenerator[Change[S]]:
        """It ends only by raising `Gone`."""
        position = self._stream.position or ""
        checked_at = float("-inf")
        async with aclosing(self._stream.read()) as events:
            async for event in events:
                if time.monotonic() >= checked_at + _LEADERS_SECONDS or not event:
                    for change in await self._health_changes(position):
                        yield change
                    checked_at = time.monotonic()
                if event and event.type == RESET:
                    raise Gone(f"the feed was reset: {event.data.get('message')}", 410)
                if event and event.truncated:
                    raise Gone(f"{event.subject} is too large for the feed", 410)
                for change in self._take(event) if event else ():
                    yield change
                position = self._stream.position or position

    def _take(self, event: Event) -> list[Change[S]]:
        _, kind, verb = event.type.split(".")
        if kind != self._kind.__name__.lower():
            return self._filter.take_service(verb, object_of(event, Service), event.sequence)
        obj = object_of(event, self._kind)
        if self._scope.name not in (None, obj.metadata.name):
            return []
        return self._filter.take(verb, self._with_health(obj), event.sequence)

    async def _relist(self) -> str:
        self._listed_at = time.monotonic()
        await self._ask_leaders()  # First, so that a change during the list is noticed afterwards.
        listed = await self._list(self._kind)
        await self._list_services()
        named = (obj for obj in listed.items if self._scope.name in (None, obj.metadata.name))
        self._filter.fill(map(self._with_health, named))
        return listed.position or ""

    async def _list_services(self) -> None:
        if self._by_service_labels:
            services = (await self._list(Service)).items
            self._filter.services = {service.metadata.key: service for service in services}

    async def _list(self, kind: type[Any]) -> ObjectList[Any]:
        query = self._scope.query
        shape: type[ObjectList[Any]] = cast("Any", ObjectList)[kind]
        return await self._transport.request(shape, "GET", f"/v1/{plural(kind)}", query=query)

    async def _ask_leaders(self) -> None:
        if self._kind is not Service:
            return
        try:
            answer = await self._transport.request(Leaders, "GET", "/v1/leaders")
        except Unavailable:
            self._stale_reason = "the API or its store cannot be reached"
            return
        self._leaders = frozenset(answer.leaders)
        self._stale_reason = (
            None if "relay" in self._leaders else "the relay controller has no leader"
        )
        if self._stream.outage:
            self._stale_reason = "the event feed cannot be reached"

    def _with_health(self, obj: S) -> S:
        if not isinstance(obj, Service):
            return obj
        if self._stale_reason:
            return cast("S", with_health(obj, Health.UNKNOWN, self._stale_reason))
        return cast("S", with_served_status(obj, self._leaders))

    async def _health_changes(self, position: str | None = None) -> list[Change[S]]:
        """Health changes when a controller gains or loses its leader, which makes no event."""
        before = self._leaders, self._stale_reason
        await self._ask_leaders()
        if (self._leaders, self._stale_reason) == before:
            return []
        try:
            listed: list[S] = [] if self._stale_reason else (await self._list(Service)).items
        except Unavailable:
            listed, self._stale_reason = [], "the API or its store cannot be reached"
        current = {(obj.metadata.uid, obj.metadata.revision): obj for obj in listed}
        position = position or self._stream.position or ""
        changes: list[Change[S]] = []
        for known in list(self._filter.matching.values()):
            # One that has changed since will come by the feed, in its turn.
            now = self._with_health(
                current.get((known.metadata.uid, known.metadata.revision), known)
            )
            if now != known:
                changes += self._filter.take("updated", now, position)
        return changes
