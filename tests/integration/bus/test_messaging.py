import asyncio

from covey.bus.messaging import client as messenger
from tests.support.waiting import until


async def test_a_connection_that_breaks_with_unsent_messages_still_closes(nats_server):
    closed = asyncio.Event()

    async def on_closed():
        closed.set()

    async def broken():
        raise BrokenPipeError

    client = messenger._Client()
    await client.connect(nats_server.url, allow_reconnect=False, closed_cb=on_closed)
    client._transport.drain = broken
    await client.publish("somewhere", b"unsent")
    await client.close()
    await until(closed.is_set)
