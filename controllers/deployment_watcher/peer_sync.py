"""The watcher's I/O: it tells every peer what this region has stored, until the peer has too."""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterable

from covey.bus.cache.view import Change
from covey.bus.connection import Bus
from covey.bus.errors import Unavailable
from covey.bus.messaging.peers import Peers
from covey.common.background import cancel, wait_for_event
from covey.controllers.deployment_watcher.controller import DeploymentWatcher
from covey.controllers.domain.regions.plans import is_unrelated, merge_all
from covey.controllers.runtime.controller import Term
from covey.schemas.base import to_json
from covey.schemas.objects.federation import Federation, News, Receipt
from covey.schemas.objects.region import Contact, Region

_TOPIC = "news"
_PING_SECONDS, _RETRY_SECONDS, _ANSWER_SECONDS = 1.0, 0.1, 2.0
_SILENCE_SECONDS = 3.0
"""How long a region may fail to answer before it is shown as unreachable."""
_NEWS_BYTES = 400_000


class ConnectedWatcher(DeploymentWatcher):
    def __init__(self, region: str, bus: Bus) -> None:
        super().__init__(region)
        self._peers = Peers(bus, region)
        self._leading: tuple[Term[str], str] | None = None
        self._peers.serve(_TOPIC, News, self._find, self._receive, active=self._leads)

    async def attend(self) -> None:
        await self._peers.run()

    async def lead(self, term: Term[str], started: Callable[[], None]) -> None:
        self._leading = term, uuid.uuid4().hex
        self.contacts.clear()
        links: dict[str, tuple[_PeerLink, asyncio.Task[None]]] = {}
        regions_changed = asyncio.Event()

        def note(changes: list[Change] | None) -> None:
            if changes is None or any(isinstance(change.obj, Region) for change in changes):
                regions_changed.set()
            changed = [c.obj.metadata.key for c in changes or () if isinstance(c.obj, Federation)]
            for link, _ in links.values():
                link.queue(term.view.all(Federation) if changes is None else changed)

        term.listen(note)
        started()
        try:
            while True:
                wanted = {r.spec.credentials: r for r in term.view.all(Region).values()}
                await cancel(*(links.pop(id_)[1] for id_ in links.keys() - wanted.keys()))
                await self._peers.keep_only(wanted)
                for id_ in wanted.keys() - links.keys():
                    link = _PeerLink(self._peers, term, wanted[id_], self.contacts)
                    links[id_] = link, asyncio.create_task(link.run())
                    links[id_][1].add_done_callback(lambda _: regions_changed.set())
                await wait_for_event(regions_changed, None)
                for _, job in links.values():
                    if job.done():
                        job.result()
        finally:
            await cancel(*(job for _, job in links.values()))

    def _leads(self) -> bool:
        return self._leading is not None and self._leading[0].valid

    def _find(self, name: str) -> Region | None:
        return self._leading[0].view.get(Region, name) if self._leading else None

    async def _receive(self, sender: Region, news: News) -> Receipt:
        assert self._leading
        term, term_id = self._leading
        stored: list[str] = []
        for item in news.items:
            key = item.metadata.key
            ours = term.view.get(Federation, key)
            nothing_new = ours and merge_all((ours, item)) is ours
            if nothing_new or is_unrelated(term.view, item, self.region):
                stored.append(key)
            elif merged := merge_all((self.inbox.get(key), item)):
                self.inbox[key] = merged
                term.wake(key)
        return Receipt(term=term_id, stored=tuple(stored))


class _PeerLink:
    """Sends this region's Federations to one peer, and records whether that can be reached."""

    def __init__(
        self, peers: Peers, term: Term[str], region: Region, contacts: dict[str, Contact]
    ) -> None:
        self._peers, self._term, self._region, self._contacts = peers, term, region, contacts
        self._name = region.metadata.name
        self._unsent: dict[str, None] = {}
        self._has_unsent = asyncio.Event()

    def queue(self, keys: Iterable[str]) -> None:
        for key in keys:
            if self._name in self._term.view.all(Federation)[key].ledger.audience:
                self._unsent[key] = None
                self._has_unsent.set()

    async def run(self) -> None:
        their_term, answered = None, time.monotonic()
        last_heard = None if self._region.status.reachable else self._region.status.last_heard
        while True:
            items = self._next_items()
            try:
                news = News(items=tuple(items))
                receipt = await self._peers.ask(
                    self._region, _TOPIC, news, Receipt, _ANSWER_SECONDS
                )
            except Unavailable as error:
                if time.monotonic() - answered > _SILENCE_SECONDS:
                    self._note(Contact(reachable=False, reason=str(error), last_heard=last_heard))
                await asyncio.sleep(_PING_SECONDS / 2)
                continue
            answered, last_heard = time.monotonic(), self._term.now()
            self._note(Contact(reachable=True, reason=""))
            current = self._term.view.all(Federation)
            for item in items:
                key = item.metadata.key
                del self._unsent[key]
                if key not in receipt.stored or current.get(key) is not item:
                    self._unsent[key] = None  # To the back, so that it holds up no other.
            if receipt.term != their_term:
                their_term = receipt.term
                self.queue(current)
            await wait_for_event(
                self._has_unsent, _RETRY_SECONDS if self._unsent else _PING_SECONDS
            )

    def _next_items(self) -> list[Federation]:
        items: list[Federation] = []
        size = 0
        for key in list(self._unsent):
            if (item := self._term.view.get(Federation, key)) is None:
                del self._unsent[key]
                continue
            if (size := size + len(to_json(item))) > _NEWS_BYTES and items:
                break
            items.append(item)
        return items

    def _note(self, contact: Contact) -> None:
        if self._contacts.get(self._name) != contact:
            self._contacts[self._name] = contact
            self._term.wake(self._name)
