"""The API's reads of the event stream."""

import asyncio

import pytest

from covey.bus.errors import Unavailable as BusUnavailable
from covey.bus.feed.reader import FeedStream
from covey.bus.messaging.client import Messenger


async def test_shutting_down_ends_a_read_that_nats_will_never_answer():
    messenger = Messenger("nats://127.0.0.1", "never run")
    messenger.connected.set()
    stream = FeedStream(messenger, "local")
    reading = asyncio.create_task(stream.extent())
    await asyncio.sleep(0)
    stream.close()
    await asyncio.wait([reading], timeout=30)
    with pytest.raises(BusUnavailable, match="shutting down"):
        reading.result()
