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

    async def batches(self, recent: int | None = None) -> AsyncGenerator[list[Event]]:
        """Events as they arrive, and an empty batch about every second, in an outage too."""
        follow, pause = self._query.get("follow", True), FIRST_RETRY
        while True:
            start = {"recent": recent} if self.position is None else {"after": self.position}
            try:
                stream = self._transport.stream("/v1/events", {**self._query, **start})
                async with aclosing(stream):
                    async for messages in stream:
                        self.started, pause = True, FIRST_RETRY
                        self.report(None)
                        events, error = self._read(messages)
                        yield events
                        if error:
                            raise error
                if not follow:
                    return
                raise Unavailable("the API ended the stream of events")
            except Unavailable as error:
                if not (self.started and follow):
                    raise
                self.report(error)
            yield []
            await asyncio.sleep(pause)
            pause = min(pause * 2, LAST_RETRY)

    def report(self, outage: Unavailable | None) -> None:
        changed = (outage is None) != (self.outage is None)
        self.outage = outage
        if changed and self._on_outage:
            self._on_outage(outage)

    def _read(self, messages: list[bytes]) -> tuple[list[Event], ClientError | None]:
        events: list[Event] = []
        for message in messages:
            lines = (line.partition(b": ") for line in message.split(b"\n"))
            fields = {name: value for name, _, value in lines}
            if fields.get(b"event") == b"error":
                failure = from_json(ErrorAnswer, fields[b"data"]).error
                if failure.code == "unauthorized":
                    return events, Unauthorized(failure.message, 401)
                gone = failure.code == "gone"
                return events, Gone(failure.message, 410) if gone else Unavailable(failure.message)
            if b"data" in fields:
                events.append(from_json(Event, fields[b"data"]))
            if b"id" in fields:
                self.position = fields[b"id"].decode()
        return events, None
