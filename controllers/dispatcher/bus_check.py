"""Whether the dispatcher can hear the bus, so that it never takes its deafness for silence."""

import asyncio
import time
import uuid

from covey.bus.messaging import subjects
from covey.bus.messaging.client import Message, Messenger


class BusCheck:
    """Sends itself an echo over the connection that heartbeats arrive on."""

    def __init__(self, messenger: Messenger, region: str, node_timeout: float) -> None:
        self._messenger = messenger
        self._subject = subjects.echo(region, uuid.uuid4().hex)
        self.interval = min(0.25, node_timeout / 10)
        self._longest_gap = max(1.0, node_timeout / 3)
        self.until = float("-inf")
        """On the monotonic clock: heartbeats sent before this have had their chance to arrive."""
        self.since = float("inf")
        """When the present unbroken stretch of hearing began."""
        messenger.subscribe(self._subject, self._take_echo)
        messenger.on_connect.append(self._reconnected)

    @property
    def healthy(self) -> bool:
        return time.monotonic() - self.until < self._longest_gap

    def silence(self, last_heard: float) -> float:
        """How long a node has certainly been silent. Any deafness gives it a fresh start."""
        return self.until - max(last_heard, self.since)

    async def run(self) -> None:
        while True:
            self._send_echo()
            await asyncio.sleep(self.interval)

    def _send_echo(self) -> None:
        self._messenger.send(self._subject, repr(time.monotonic()).encode())

    def _reconnected(self) -> None:
        self.since = time.monotonic()
        self._send_echo()

    def _take_echo(self, message: Message) -> None:
        sent = float(message.data)
        if sent - self.until > self._longest_gap:
            self.since = sent
        self.until = max(self.until, sent)
