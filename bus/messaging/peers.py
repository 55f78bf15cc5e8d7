"""Asking other regions, over their own NATS, and answering them. Both ways are sealed."""

import asyncio
from collections.abc import Awaitable, Callable, Container
from typing import Any, NamedTuple, TypeVar

import structlog

from covey.bus.connection import Bus
from covey.bus.crypto.sealing import CLUSTER_IDENTITY, NOTICE, Channel, ClusterIdentity, Unreadable
from covey.bus.errors import Unavailable
from covey.bus.messaging import subjects
from covey.bus.messaging.client import Message, Messenger
from covey.common.background import cancel
from covey.schemas.objects.region import Region

T = TypeVar("T")

log = structlog.get_logger()

_CONNECT_SECONDS = 2


class _Connection(NamedTuple):
    messenger: Messenger
    job: asyncio.Task[None]


class Peers:
    """Make it and call `serve` before the bus runs, and keep `run` going."""

    def __init__(self, bus: Bus, here: str) -> None:
        self._bus, self._here = bus, here
        self._connections: dict[str, _Connection] = {}
        self._answering: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            await cancel(*self._answering, *(job for _, job in self._connections.values()))

    async def keep_only(self, credentials: Container[str]) -> None:
        """Disconnect from regions that were removed, or whose credentials were replaced."""
        gone = [id_ for id_ in self._connections if id_ not in credentials]
        await cancel(*(self._connections.pop(id_).job for id_ in gone))

    async def ask(
        self, region: Region, topic: str, message: object, shape: type[T], timeout: float
    ) -> T:
        """Raises `Unavailable`, with a reason that can follow the region's name."""
        channel, messenger = await self._channel(region), await self._messenger(region)
        await messenger.wait_connected(_CONNECT_SECONDS)
        if messenger.distrust:
            raise Unavailable(f"its NATS {messenger.distrust}; add the region again")
        subject = subjects.from_peer(region.metadata.name, topic, self._here)
        answer = await messenger.request(subject, channel.seal(message), timeout)
        if answer.startswith(NOTICE):
            raise Unavailable(answer[1:500].decode(errors="replace"))
        try:
            return channel.open(shape, answer)
        except Unreadable:
            raise Unavailable("its answer was not encrypted with its key") from None

    def serve(
        self,
        topic: str,
        shape: type[T],
        find: Callable[[str], Region | None],
        answer: Callable[[Region, T], Awaitable[object]],
        *,
        active: Callable[[], bool] = lambda: True,
    ) -> None:
        """Answer the regions that `find` knows, while `active`. Requests must be safe to repeat."""

        async def reply(message: Message) -> None:
            name = message.subject.rpartition(".")[2]
            try:
                if (region := find(name)) is None:
                    raise Unavailable(f"it has not been joined with {name}")
                channel = await self._channel(region)
                data = channel.seal(await answer(region, channel.open(shape, message.data)))
            except Unreadable:
                data = NOTICE + f"it knows {name} by another key; add the region again".encode()
            except Unavailable as error:
                data = NOTICE + str(error).encode()
            self._bus.messenger.send(message.reply, data)

        def receive(message: Message) -> None:
            # A peer chooses the reply's subject, and must not get to publish anywhere else.
            if active() and message.reply.startswith(f"{subjects.peer_inbox(self._here)}."):
                job = asyncio.create_task(reply(message))
                self._answering.add(job)
                job.add_done_callback(self._answered)

        self._bus.messenger.subscribe(subjects.from_peer(self._here, topic, "*"), receive)

    def _answered(self, job: asyncio.Task[Any]) -> None:
        self._answering.discard(job)
        if not job.cancelled() and (error := job.exception()):
            log.error("could not answer a region", exc_info=error)

    async def _channel(self, region: Region) -> Channel:
        stored = await self._bus.private(CLUSTER_IDENTITY)
        if stored is None:
            raise Unavailable(f"{self._here} has no key yet; its dispatcher makes one")
        return Channel(
            ClusterIdentity.load(stored).private_key, bytes.fromhex(region.spec.public_key)
        )

    async def _messenger(self, region: Region) -> Messenger:
        name, id_ = region.metadata.name, region.spec.credentials
        if id_ not in self._connections:
            url = await self._bus.private(id_)
            if url is None:
                raise Unavailable("it was removed")
            if id_ not in self._connections:
                try:
                    messenger = Messenger(url.decode(), f"{self._here}-to-{name}")
                except ValueError as error:
                    raise Unavailable(f"{error}; add the region again") from None
                messenger.expect_replies(subjects.peer_inbox(name))
                self._connections[id_] = _Connection(
                    messenger, asyncio.create_task(messenger.run())
                )
        return self._connections[id_].messenger
