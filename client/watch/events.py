"""Reading `/v1/events` across lost connections."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from typing import Any

from covey.client.errors import ClientError, Gone, Unauthorized, Unavailable
from covey.client.transport import Transport
from covey.schemas.api.core import ErrorAnswer
from covey.schemas.api.events import Event
from covey.schemas.base import from_json

OnOutage = Callable[[Unavailable | None], None]
"""Told why when the feed is lost, and None when it is back."""

FIRST_RETRY, LAST_RETRY = 0.1, 1.0


class EventStream:
    def __init__(
        self,
        transport: Transport,
        query: Mapping[str, Any],
        position: str | None,
        on_outage: OnOutage | None,
    ) -> None:
        self._transport = transport
        self._query = query
        self._on_outage = on_outage
        self.position = position
        self.started = False
        """Until it is, an outage is an error, since the address may well be wrong."""
        self.outage: Unavailable | None = None

    async def read(self, recent: int | None = None) -> AsyncGenerator[Event | None]:
        """Events as they arrive, and None about every second without one, in an outage too."""
        follow, pause = self._query.get("follow", True), FIRST_RETRY
        while True:
            start = {"recent": recent} if self.position is None else {"after": self.position}
            try:
                stream = self._transport.stream("/v1/events", {**self._query, **start})
                async with aclosing(stream):
                    async for message in stream:
                        self.started, pause = True, FIRST_RETRY
                        self.report(None)
                        if message.event == "error":
                            raise _error(from_json(ErrorAnswer, message.data))
                        self.position = message.id or self.position
                        yield from_json(Event, message.data) if message.data else None
                if not follow:
                    return
                raise Unavailable("the API ended the stream of events")
            except Unavailable as error:
                if not (self.started and follow):
                    raise
                self.report(error)
            yield None
            await asyncio.sleep(pause)
            pause = min(pause * 2, LAST_RETRY)

    def report(self, outage: Unavailable | None) -> None:
        changed = (outage is None) != (self.outage is None)
        self.outage = outage
        if changed and self._on_outage:
            self._on_outage(outage)


def _error(answer: ErrorAnswer) -> ClientError:
    code, message = answer.error.code, answer.error.message
    if code == "unauthorized":
        return Unauthorized(message, 401)
    return Gone(message, 410) if code == "gone" else Unavailable(message)
