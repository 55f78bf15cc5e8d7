"""Requests to the JetStream stream that holds a region's event feed."""

import json
from typing import Any

from covey.bus.errors import Unavailable
from covey.bus.messaging.client import Messenger
from covey.schemas.api.events import stream_name

_TIMEOUT_SECONDS = 5
_NO_STREAM, _NO_MESSAGE = 10059, 10037


class JetStreamError(Unavailable):
    """JetStream answered with an error."""

    def __init__(self, description: str | None, code: int | None = None) -> None:
        super().__init__(f"JetStream refused: {description}")
        self.code = code


class Stream:
    def __init__(self, messenger: Messenger, region: str) -> None:
        self._messenger = messenger
        self.name = stream_name(region)

    async def call(self, verb: str, query: object = None) -> dict[str, Any]:
        """Call the stream API, such as `INFO` or `MSG.GET`."""
        body = b"" if query is None else json.dumps(query).encode()
        return await self.request(f"$JS.API.STREAM.{verb}.{self.name}", body)

    async def find(self, verb: str, query: object = None) -> dict[str, Any] | None:
        """Like `call`, but None if there is no such stream or message."""
        try:
            return await self.call(verb, query)
        except JetStreamError as error:
            if error.code in (_NO_STREAM, _NO_MESSAGE):
                return None
            raise

    async def request(
        self, subject: str, body: bytes, headers: dict[str, str] | None = None
    ) -> dict[str, Any]:
        try:
            reply = await self._messenger.request(subject, body, _TIMEOUT_SECONDS, headers)
        except Unavailable as error:
            raise Unavailable(
                f"cannot use the JetStream stream {self.name}: {error}; if this lasts, check "
                "that NATS runs with JetStream and the users of `covey nats-config`"
            ) from None
        answer = json.loads(reply)
        if refusal := answer.get("error"):
            raise JetStreamError(refusal.get("description"), refusal.get("err_code"))
        return answer
