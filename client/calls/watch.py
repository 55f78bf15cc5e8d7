"""The calls that follow changes."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing

from covey.client.errors import TimedOut, Unavailable
from covey.client.paths import path_of, plural
from covey.client.transport import Calls
from covey.client.watch.events import EventStream, OnOutage
from covey.client.watch.filter import Change, Scope, Snapshot
from covey.client.watch.watcher import Watcher
from covey.schemas import Deployment, Health, Run, Service
from covey.schemas.api.core import Leaders
from covey.schemas.api.events import Event
from covey.schemas.objects.kinds import Kind, S, Stored
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE

_HOLD_SECONDS = 1
"""A controller gaining or losing its leader changes no revision, so ask again this often."""
_RETRY_SECONDS = 0.25


class WatchCalls(Calls):
    async def events(
        self,
        *,
        after: str | None = None,
        recent: int | None = None,
        follow: bool = True,
        kind: Kind | Iterable[Kind] = (),
        namespace: str | None = None,
        service: str | None = None,
        job: str | None = None,
        run: str | None = None,
        name: str | None = None,
        on_outage: OnOutage | None = None,
    ) -> AsyncGenerator[Event]:
        """The feed from now, from `after` a position, or from its `recent` last events.

        Once connected, it resumes by itself, and misses and repeats nothing; where that cannot
        be, it raises `Gone`. A `covey.feed.reset` passes every filter. A service's health is as
        it was stored, so use `watch` to show it.
        """
        if after is not None and recent:
            raise ValueError("give `after` or `recent`, not both")
        kinds = [kind] if isinstance(kind, type) else kind
        query = {"kind": list(map(plural, kinds)), "follow": follow}
        query |= {"namespace": namespace, "service": service, "job": job, "run": run, "name": name}
        stream = EventStream(self._transport, query, after, on_outage)
        async with aclosing(stream.read(recent)) as events:
            async for event in events:
                if event:
                    yield event

    async def leaders(self) -> frozenset[str]:
        """The controllers that have a leader."""
        return frozenset((await self._transport.request(Leaders, "GET", "/v1/leaders")).leaders)

    def watch(
        self,
        kind: type[S],
        name: str | None = None,
        *,
        namespace: str | None = None,
        service: str | None = None,
        job: str | None = None,
        run: str | None = None,
        selector: str | None = None,
        node: str | None = None,
        after: str | None = None,
        on_outage: OnOutage | None = None,
    ) -> AsyncGenerator[Snapshot[S] | Change[S]]:
        """A `Snapshot` of all that match, by default in every namespace, then each `Change`.

        It resumes by itself. After a break in the feed comes another `Snapshot`, which replaces
        all that was known. With `after` there is no first one, and a position that cannot be
        resumed from raises `Gone`. A service's health is `unknown` while it may be out of date.
        """
        scope = Scope(name, namespace, service, selector, node, job, run)
        return Watcher(self._transport, kind, scope, on_outage).run(after)

    async def wait(
        self,
        kind: type[S],
        name: str,
        until: Callable[[S], object] | None = None,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        timeout: float | None = 300,
    ) -> S:
        """The object once `until` holds for it. It may not see a state that lasts a moment.

        By default a service must be healthy, and a deployment or a run must have ended, well or
        not. It rides out outages. Raises `TimedOut`, or `NotFound` if there is no such object.
        """
        if until is None and kind not in (Service, Deployment, Run):
            raise ValueError(f"say what to wait for: a {kind.__name__} needs `until`")
        path, holds = path_of(kind, namespace, name), until or _is_settled
        revision, last = None, "the API has not answered"
        limit = asyncio.timeout(timeout)
        try:
            async with limit:
                while True:
                    query = {"after": revision, "wait": _HOLD_SECONDS}
                    try:
                        obj = await self._transport.request(
                            kind, "GET", path, query=query, held=_HOLD_SECONDS
                        )
                    except Unavailable as error:
                        last = str(error)
                        await asyncio.sleep(_RETRY_SECONDS)
                        continue
                    if holds(obj):
                        return obj
                    revision, last = obj.metadata.revision, _summary(obj)
        except TimeoutError:
            if not limit.expired():
                raise
            what = f"{kind.__name__.lower()} {name}"
            raise TimedOut(f"gave up waiting for {what} after {timeout:g}s: {last}") from None


def _is_settled(obj: Stored) -> bool:
    if isinstance(obj, Deployment | Run):
        return obj.status.state.finished
    return isinstance(obj, Service) and obj.status.health is Health.HEALTHY


def _summary(obj: Stored) -> str:
    if not isinstance(obj, Service | Deployment | Run):
        return "the condition does not hold"
    state = obj.status.health if isinstance(obj, Service) else obj.status.state
    return f"it is {state}" + (f" ({obj.status.reason})" if obj.status.reason else "")
