import asyncio
import socket
from contextlib import closing

import nats
import pytest
import redis

from covey.bus.messaging.client import Messenger
from covey.cli.dev.ports import Ports
from covey.common.background import cancel
from covey.schemas.api.events import stream_name
from tests.support.waiting import until


def test_redis_keeps_an_acknowledged_write_through_a_kill(redis_server):
    with redis.from_url(redis_server.url) as client:
        client.set("key", "value")
    redis_server.kill()
    redis_server.start()
    with redis.from_url(redis_server.url) as client:
        assert client.get("key") == b"value"


def test_redis_wants_its_password(redis_server):
    client = redis.from_url(f"redis://127.0.0.1:{redis_server.port}")
    with client, pytest.raises(redis.AuthenticationError):
        client.ping()


async def test_jetstream_keeps_its_streams_through_a_restart(nats_server):
    async with await nats.connect(nats_server.url) as client:
        await client.jetstream().add_stream(name="feed", subjects=["feed"])
    nats_server.kill()
    nats_server.start()
    async with await nats.connect(nats_server.url) as client:
        assert await client.jetstream().find_stream_name_by_subject("feed") == "feed"


@pytest.mark.parametrize(
    ("user", "reads", "writes"),
    [
        ("agent", "covey.local.down.node-1", "covey.local.up.node-1"),
        ("subscriber", "covey.local.events.>", None),
        ("peer", "covey.local.peer-replies.x.*", "covey.local.peers.news.west"),
    ],
)
async def test_restricted_users_reach_only_their_own_subjects(nats_server, user, reads, writes):
    errors = asyncio.Queue()
    url = nats_server.config.url_for(user)
    async with await nats.connect(url, error_cb=errors.put) as client:
        await client.subscribe(reads)
        if writes:
            await client.publish(writes)
        await client.subscribe("covey.local.commits")
        await client.publish("covey.local.commits")
        await until(lambda: errors.qsize() >= 2)
    assert [str(errors.get_nowait()).partition(" for ")[2] for _ in range(2)] == [
        'subscription to "covey.local.commits"',
        'publish to "covey.local.commits"',
    ]


def test_a_reserved_port_is_nobody_elses_until_it_is_released(free_port):
    with closing(Ports()) as first, closing(Ports()) as second:
        port = first.pick()
        assert second.pick(preferred=port) != port
        first.close()
        assert second.pick(preferred=port) == port


def test_a_port_in_use_cannot_be_claimed():
    with socket.create_server(("127.0.0.1", 0)) as server, closing(Ports()) as ports:
        assert not ports.claim(server.getsockname()[1])


async def test_a_subscriber_may_acknowledge_in_both_of_nats_formats(nats_server):
    errors, stream = asyncio.Queue(), stream_name("local")
    async with await nats.connect(
        nats_server.config.url_for("subscriber"), error_cb=errors.put
    ) as client:
        for scope in ("", "_.ACCOUNTHASH."):
            await client.publish(f"$JS.ACK.{scope}{stream}.reader.1.2.3.4.0")
            await client.publish(f"$JS.FC.{scope}{stream}.reader.abcd")
        await client.publish("$JS.ACK._.ACCOUNTHASH.other.reader.1.2.3.4.0")
        assert "other.reader" in str(await errors.get())


async def test_a_nats_password_may_be_percent_encoded(nats_server):
    password = "".join(f"%{byte:02X}" for byte in nats_server.config.passwords["agent"].encode())
    messenger = Messenger(f"nats://agent:{password}@127.0.0.1:{nats_server.port}", "test")
    running = asyncio.create_task(messenger.run())
    try:
        await until(messenger.connected.is_set)
    finally:
        await cancel(running)
