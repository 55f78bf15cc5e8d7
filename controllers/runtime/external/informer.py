"""The cache of a user's controller: a view that follows one of the client's watches per kind."""

import asyncio
from collections.abc import Iterable
from contextlib import aclosing

import structlog

from covey.bus.cache.view import Change, Listener, View
from covey.client import Client, ClientError, Refused, Snapshot
from covey.common.background import first_to_end
from covey.schemas.objects.kinds import RESOURCES, Kind, Stored

log = structlog.get_logger()

_RETRY_SECONDS = 1


class Informer:
    """The view is current while `run` runs. One kind may be a little ahead of another."""

    def __init__(self, client: Client, kinds: Iterable[Kind], namespace: str | None) -> None:
        self._client = client
        self._kinds = frozenset(kinds)
        self._namespace = namespace
        self._unlisted = set(self._kinds)
        self._outages: dict[Kind, str] = {}
        self._relist = asyncio.Event()
        self.view = View(self._kinds)
        self.era = 0
        self.listeners: list[Listener] = []
        self.warm = asyncio.Event()

    @property
    def problem(self) -> str | None:
        """Why the view cannot be relied on."""
        return next(iter(self._outages.values()), None if self.warm.is_set() else "still listing")

    async def run(self) -> None:
        while True:
            await first_to_end(self._relist.wait(), *map(self._follow, self._kinds))
            self._relist.clear()
            self._unlisted = set(self._kinds)

    async def catch_up(self) -> None:
        """Return once the view holds every change made before the call, however far the feed is."""
        self.warm.clear()
        self._relist.set()
        await self.warm.wait()

    async def _follow(self, kind: Kind) -> None:
        def report(outage: ClientError | None) -> None:
            if outage is None:
                self._outages.pop(kind, None)
                return
            if not self._outages:
                log.warning("cannot follow the API; retrying", problem=str(outage))
            self._outages[kind] = str(outage)

        namespace = self._namespace if RESOURCES[kind].namespaced else None
        while True:
            try:
                watch = self._client.watch(kind, namespace=namespace, on_outage=report)
                async with aclosing(watch):
                    async for event in watch:
                        if isinstance(event, Snapshot):
                            report(None)
                            self.era = int(event.position.partition("-")[0])
                            self._replace(kind, event.items)
                        else:
                            new = None if event.type == "deleted" else event.object
                            self._notify([self.view.put(kind, event.object.metadata.key, new)])
            except Refused:
                raise
            except ClientError as error:
                report(error)
            await asyncio.sleep(_RETRY_SECONDS)

    def _replace(self, kind: Kind, objects: Iterable[Stored]) -> None:
        """Apply a new list as changes, so that a controller sees deletions that the feed missed."""
        listed = {obj.metadata.key: obj for obj in objects}
        known = self.view.all(kind)
        differing = [key for key in {**known, **listed} if known.get(key) != listed.get(key)]
        self._notify([self.view.put(kind, key, listed.get(key)) for key in differing])
        self._unlisted.discard(kind)
        if not (self._unlisted or self._relist.is_set()):
            self.warm.set()

    def _notify(self, changes: list[Change]) -> None:
        for listener in self.listeners:
            listener(changes)
