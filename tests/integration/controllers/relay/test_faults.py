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


async def assert_whole(rig, events, mirror=None):
    mirror = await rig.read(mirror)
    assert mirror.resets == []
    assert len(mirror.events) == events
    assert mirror.of("task") == await rig.tasks()


async def assert_reset(rig, reason, mirror=None):
    mirror = await rig.read(mirror)
    assert reason in [reset["reason"] for reset in mirror.resets]
    assert mirror.of("task") == await rig.tasks()
    return mirror


async def test_a_relay_killed_within_a_commit_is_continued(rig):
    await rig.create(3)
    await rig.create(400)
    await rig.relay_until_killed(at=150)
    assert (await rig.stream()).state.last_seq == 150
    await rig.create(2)
    await rig.relay_all()
    await assert_whole(rig, 405)


async def test_a_relay_killed_within_a_snapshot_is_followed_by_a_whole_one(rig):
    await rig.peer.bus.trim_log(await rig.create(300))
    await rig.relay_until_killed(at=100)
    await rig.relay_all()
    mirror = await assert_reset(rig, "snapshot-interrupted")
    assert mirror.resets[0]["reason"] == "log-trimmed"
    assert mirror.resets[-1]["objects"] == 300


async def test_kills_of_nats_and_redis_are_no_break(rig):
    async with rig.relay(), rig.relay():
        await rig.create(5)
        await rig.relayed()
        await rig.create(200)
        rig.nats.kill()
        await rig.create(5)
        await asyncio.to_thread(rig.nats.start)
        await rig.create(200)
        rig.redis.kill()
        await rig.start_redis()
        await rig.create(5)
        await rig.relayed()
    await assert_whole(rig, 415)


async def test_the_log_is_kept_for_the_relay_but_only_up_to_the_cap(rig):
    first = await rig.create()
    await rig.relay_all()
    await rig.create()
    assert await rig.peer.bus.trim_log(await rig.create()) == first.sequence - 1
    await rig.relay_all()
    await assert_whole(rig, 3)

    await rig.create()
    capped = Store(rig.redis.url, log_cap=1)
    for _ in range(250):  # Redis trims a hundred entries at a time.
        await capped.advance("test")
    await capped.close()
    await rig.relay_all()
    await assert_reset(rig, "log-trimmed")


async def test_a_rewound_store_and_a_wiped_one_are_announced(rig, tmp_path):
    await rig.create(2)
    await rig.relay_all()
    shutil.copytree(rig.redis.directory, backup := tmp_path / "backup")
    async with rig.relay():
        await rig.create(2)
        await rig.relayed()
        rig.redis.kill()
        shutil.rmtree(rig.redis.directory)
        shutil.copytree(backup, rig.redis.directory)
        await rig.start_redis()
        await rig.create()
        await rig.relayed()
        assert len((await assert_reset(rig, "store-rewound")).objects) == 3

        async with Redis.from_url(rig.redis.url) as redis:
            await redis.flushall()
        await rig.relayed()
    mirror = await assert_reset(rig, "store-rewound")
    assert (mirror.resets[-1]["objects"], mirror.objects) == (0, {})


async def test_a_lost_stream_is_made_again_though_nothing_changes(rig):
    await rig.create(3)
    async with rig.relay():
        await rig.relayed()
        mirror = await rig.read()
        async with rig.jetstream() as jetstream:
            await jetstream.delete_stream(STREAM)
        await rig.relayed()
    await assert_reset(rig, "stream-lost", mirror)


async def test_a_rewound_stream_is_announced(rig, tmp_path):
    await rig.create(2)
    await rig.relay_all()
    rig.nats.kill()
    shutil.copytree(rig.nats.directory, backup := tmp_path / "backup")
    rig.nats.start()
    await rig.create(2)
    await rig.relay_all()
    rig.nats.kill()
    shutil.rmtree(rig.nats.directory)
    shutil.copytree(backup, rig.nats.directory)
    rig.nats.start()
    await rig.relay_all()
    await assert_reset(rig, "stream-lost")


async def test_a_stream_that_retention_has_emptied_is_continued(rig):
    async def empty():
        return (await rig.stream()).state.messages == 0

    await rig.create(3)
    await rig.relay_all(events_max_age="1s")
    await until(empty)
    await rig.create(2)
    await rig.relay_all()
    await rig.create(10)
    await rig.relay_until_killed(at=9)  # Ahead of its checkpoint.
    async with rig.jetstream() as jetstream:
        await jetstream.purge_stream(STREAM)
    await rig.relay_all()
    events = (await rig.read()).events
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


async def test_a_lease_is_released_though_the_store_is_being_closed(rig):
    store = rig.peer.bus
    assert await store.lease("acquire", "relay", "old", 600, False)
    await asyncio.gather(store.close(), store.lease("release", "relay", "old", 0, False))
    assert await store.lease("acquire", "relay", "new", 600, False)
