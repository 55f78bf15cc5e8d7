"""The calls that follow changes."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing

from ..schemas.events import Event
from ..schemas.kinds import Kind
from .following import Follower, OnOutage
from .paths import plural
from .transport import Calls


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
        query |= {"namespace": namespace, "service": service, "name": name}
        follower = Follower(self._transport, query, after, on_outage)
        async with aclosing(follower.batches(recent)) as batches:
            async for batch in batches:
                for event in batch:
                    yield event
