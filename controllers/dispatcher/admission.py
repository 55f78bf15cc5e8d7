"""Holds a stranger's join while the join secret is read again, since it may have been rotated."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from covey.bus.crypto.sealing import JOIN, ClusterIdentity
from covey.bus.errors import Unavailable
from covey.common.background import wait_for_event
from covey.controllers.dispatcher.session_manager import SessionManager

_MOST_WAITING = 10_000


class Admission:
    """A join that is dropped here is sent again by its agent."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[str, bytes]] = deque(maxlen=_MOST_WAITING)
        self._arrived = asyncio.Event()

    def receive(self, sessions: SessionManager, node: str, envelope: bytes) -> None:
        if envelope.startswith(JOIN) and not sessions.knows(node):
            self._waiting.append((node, envelope))
            self._arrived.set()
        else:
            sessions.receive(node, envelope)

    async def run(
        self, sessions: SessionManager, read_identity: Callable[[], Awaitable[ClusterIdentity]]
    ) -> None:
        self._waiting.clear()
        while True:
            await wait_for_event(self._arrived, None)
            joins = list(self._waiting)
            self._waiting.clear()
            try:
                sessions.join_secret = (await read_identity()).secret
            except Unavailable:
                continue
            for count, (node, envelope) in enumerate(joins, start=1):
                sessions.receive(node, envelope)
                if count % 100 == 0:
                    await asyncio.sleep(0)
