"""Writing the event feed: its stream's settings, its end, and appending to it."""

import base64
import uuid
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from covey.bus.feed.stream import JetStreamError, Stream
from covey.bus.messaging import subjects
from covey.bus.messaging.client import Messenger
from covey.schemas.api.events import CONTENT_TYPE

_HEADER_BYTES = 512
"""Room for the headers, which count towards max_payload. NATS hangs up on a larger message."""
_NOTE = "Covey-Resume"
_WRONG_LAST_ID, _WRONG_LAST_SEQUENCE = 10070, 10071


class Retention(NamedTuple):
    age: timedelta
    bytes: int
    replicas: int


class Publication(NamedTuple):
    subject: str
    body: bytes
    note: str
    """For whoever finds this message at the stream's end."""


class FeedWriter:
    """Keep `messenger.run` going. It is a connection of its own, so a burst delays nothing else."""

    def __init__(
        self, nats_url: str, region: str, retention: Retention, ca_file: Path | None = None
    ) -> None:
        self.messenger = Messenger(nats_url, "feed", ca_file)
        self.messenger.expect_replies()
        self.messenger.on_connect.append(self.messenger.abandon_requests)
        self._stream = Stream(self.messenger, region)
        self._retention = retention
        self._settings = {
            "name": self._stream.name,
            "subjects": [subjects.events(region)],
            "max_age": round(retention.age.total_seconds() * 1e9),
            "max_bytes": retention.bytes,
            "num_replicas": retention.replicas,
            "max_msgs": -1,
            "max_msgs_per_subject": -1,
            "max_msg_size": -1,
            "discard": "old",
            # Ids only link a batch together, so the server need not remember them for long.
            "duplicate_window": 10**9,
        }

    @property
    def largest_body(self) -> int:
        return min(self.messenger.max_payload, self._retention.bytes // 2) - _HEADER_BYTES

    async def create(self) -> None:
        await self._stream.call(
            "CREATE", self._settings | {"storage": "file", "retention": "limits"}
        )

    async def configure(self) -> None:
        """Bring the stream to these settings. Those that Covey does not set are kept."""
        info = await self._stream.call("INFO")
        if self._retention.replicas > 1 and not info.get("cluster", {}).get("name"):
            # A lone NATS 2.9 accepts this update, and then loses the stream when it restarts.
            raise JetStreamError("COVEY_EVENTS_REPLICAS above 1 needs a NATS cluster")
        current = info["config"]
        if (wanted := current | self._settings) != current:
            await self._stream.call("UPDATE", wanted)

    async def length(self) -> int | None:
        """How many messages the stream has ever taken. None if there is no stream."""
        info = await self._stream.find("INFO")
        return info["state"]["last_seq"] if info else None

    async def note_at(self, number: int) -> str | None:
        """A message's note, empty if it has none. None if retention has dropped the message."""
        if not (found := await self._stream.find("MSG.GET", {"seq": number})):
            return None
        headers = base64.b64decode(found["message"].get("hdrs", ""))
        lines = headers.decode(errors="replace").splitlines()
        return next((line.partition(": ")[2] for line in lines if line.startswith(_NOTE)), "")

    async def append(self, length: int, batch: Sequence[Publication]) -> bool:
        """Append to a stream of this length. False if something else has changed its end.

        Each message lands only directly behind the one before it. So whatever fails, what has
        landed is a prefix of the batch, and the last acknowledgement stands for all.
        """
        batch_id = uuid.uuid4().hex[:16]
        for index, (subject, body, note) in enumerate(batch):
            headers = {
                "Content-Type": CONTENT_TYPE,
                "Nats-Msg-Id": f"{batch_id}-{index}",
                "Nats-Expected-Last-Sequence": str(length + index),
                _NOTE: note,
            }
            if index:
                # By its number alone, it could land behind a rival's message.
                headers["Nats-Expected-Last-Msg-Id"] = f"{batch_id}-{index - 1}"
            elif not length:
                # NATS 2.9 takes an expected sequence of 0 for no expectation.
                headers["Nats-Expected-Last-Subject-Sequence"] = "0"
            if index < len(batch) - 1:
                self.messenger.send(subject, body, headers=headers)
                continue
            try:
                acknowledged = await self._stream.request(subject, body, headers)
                return acknowledged["seq"] == length + len(batch)
            except JetStreamError as error:
                if error.code in (_WRONG_LAST_ID, _WRONG_LAST_SEQUENCE):
                    return False
                raise
        return True
