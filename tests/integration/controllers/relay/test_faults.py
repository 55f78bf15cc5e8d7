"""Every change once and in order, or a reset and a snapshot. `Mirror` checks the order."""

import asyncio
import shutil
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from redis.asyncio import Redis

from covey.bus.feed.writer import FeedWriter, Publication, Retention
from covey.bus.store.client import Store
from covey.common.background import cancel
from tests.support.bus.relay import STREAM
from tests.support.waiting import until


async def assert_whole(bench, events, mirror=None):
    mirror = await bench.read(mirror)
    assert mirror.resets == []
    assert len(mirror.events) == events
    assert mirror.of("task") == await bench.tasks()


async def assert_reset(bench, reason, mirror=None):
    mirror = await bench.read(mirror)
    assert reason in [reset["reason"] for reset in mirror.resets]
    assert mirror.of("task") == await bench.tasks()
    return mirror


async def test_a_relay_killed_within_a_commit_is_continued(bench):
    await bench.create(3)
    await bench.create(400)
    await bench.relay_until_killed(at=150)
    assert (await bench.stream()).state.last_seq == 150
    await bench.create(2)
    await bench.relay_all()
    await assert_whole(bench, 405)


async def test_a_relay_killed_within_a_snapshot_is_followed_by_a_whole_one(bench):
    await bench.peer.bus.trim_log(await bench.create(300))
    await bench.relay_until_killed(at=100)
    await bench.relay_all()
    mirror = await assert_reset(bench, "snapshot-interrupted")
    assert mirror.resets[0]["reason"] == "log-trimmed"
    assert mirror.resets[-1]["objects"] == 300


async def test_kills_of_nats_and_redis_are_no_break(bench):
    async with bench.relay(), bench.relay():
        await bench.create(5)
        await bench.relayed()
        await bench.create(200)
        bench.nats.kill()
        await bench.create(5)
        await asyncio.to_thread(bench.nats.start)
        await bench.create(200)
        bench.redis.kill()
        await bench.start_redis()
        await bench.create(5)
        await bench.relayed()
    await assert_whole(bench, 415)


async def test_the_log_is_kept_for_the_relay_but_only_up_to_the_cap(bench):
    first = await bench.create()
    await bench.relay_all()
    await bench.create()
    assert await bench.peer.bus.trim_log(await bench.create()) == first.sequence - 1
    await bench.relay_all()
    await assert_whole(bench, 3)

    await bench.create()
    capped = Store(bench.redis.url, log_cap=1)
    for _ in range(250):  # Redis trims a hundred entries at a time.
        await capped.advance("test")
    await capped.close()
    await bench.relay_all()
    await assert_reset(bench, "log-trimmed")


async def test_a_rewound_store_and_a_wiped_one_are_announced(bench, tmp_path):
    await bench.create(2)
    await bench.relay_all()
    shutil.copytree(bench.redis.directory, backup := tmp_path / "backup")
    async with bench.relay():
        await bench.create(2)
        await bench.relayed()
        bench.redis.kill()
        shutil.rmtree(bench.redis.directory)
        shutil.copytree(backup, bench.redis.directory)
        await bench.start_redis()
        await bench.create()
        await bench.relayed()
        assert len((await assert_reset(bench, "store-rewound")).objects) == 3

        async with Redis.from_url(bench.redis.url) as redis:
            await redis.flushall()
        await bench.relayed()
    mirror = await assert_reset(bench, "store-rewound")
    assert (mirror.resets[-1]["objects"], mirror.objects) == (0, {})


async def test_a_lost_stream_is_made_again_though_nothing_changes(bench):
    await bench.create(3)
    async with bench.relay():
        await bench.relayed()
        mirror = await bench.read()
        async with bench.jetstream() as jetstream:
            await jetstream.delete_stream(STREAM)
        await bench.relayed()
    await assert_reset(bench, "stream-lost", mirror)


async def test_a_rewound_stream_is_announced(bench, tmp_path):
    await bench.create(2)
    await bench.relay_all()
    bench.nats.kill()
    shutil.copytree(bench.nats.directory, backup := tmp_path / "backup")
    bench.nats.start()
    await bench.create(2)
    await bench.relay_all()
    bench.nats.kill()
    shutil.rmtree(bench.nats.directory)
    shutil.copytree(backup, bench.nats.directory)
    bench.nats.start()
    await bench.relay_all()
    await assert_reset(bench, "stream-lost")


async def test_a_stream_that_retention_has_emptied_is_continued(bench):
    async def empty():
        return (await bench.stream()).state.messages == 0

    await bench.create(3)
    await bench.relay_all(events_max_age="1s")
    await until(empty)
    await bench.create(2)
    await bench.relay_all()
    await bench.create(10)
    await bench.relay_until_killed(at=9)  # Ahead of its checkpoint.
    async with bench.jetstream() as jetstream:
        await jetstream.purge_stream(STREAM)
    await bench.relay_all()
    events = (await bench.read()).events
    assert [event["subject"] for event in events] == [f"default/web.{n}" for n in range(10, 16)]


@asynccontextmanager
async def connected_feed(url):
    feed = FeedWriter(url, "local", Retention(timedelta(hours=1), 2**20, 1))
    running = asyncio.create_task(feed.messenger.run())
    try:
        await feed.messenger.connected.wait()
        yield feed
    finally:
        await cancel(running)


@pytest.mark.parametrize("length", [0, 2])
async def test_a_deposed_leaders_batch_cannot_land_behind_its_successors(nats_server, length):
    def batch(note, size):
        return [Publication("covey.local.events.node._.a", b"{}", note)] * size

    async with connected_feed(nats_server.url) as feed:
        await feed.create()
        assert await feed.append(0, batch("both", length))
        assert await feed.append(length, batch("successor", 1))
        # The second of these expects the very sequence number that the stream has.
        assert not await feed.append(length, batch("deposed", 3))
        assert await feed.length() == length + 1
        assert await feed.note_at(length + 1) == "successor"


async def test_a_lease_is_released_though_the_store_is_being_closed(bench):
    store = bench.peer.bus
    assert await store.lease("acquire", "relay", "old", 600, False)
    await asyncio.gather(store.close(), store.lease("release", "relay", "old", 0, False))
    assert await store.lease("acquire", "relay", "new", 600, False)
