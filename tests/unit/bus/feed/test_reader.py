"""The API's reads of the event reader."""

import asyncio

import pytest

from covey.bus.errors import Unavailable as BusUnavailable
from covey.bus.feed.reader import FeedReader
from covey.bus.messaging.client import Messenger


async def test_shutting_down_ends_a_read_that_nats_will_never_answer():
    messenger = Messenger("nats://127.0.0.1", "never run")
    messenger.connected.set()
    reader = FeedReader(messenger, "local")
    reading = asyncio.create_task(reader.state())
    await asyncio.sleep(0)
    reader.close()
    await asyncio.wait([reading], timeout=30)
    with pytest.raises(BusUnavailable, match="shutting down"):
        reading.result()
