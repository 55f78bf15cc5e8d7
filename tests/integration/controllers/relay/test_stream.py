"""The stream's limits, and what its subscribers can and cannot do."""

import asyncio
import json
from dataclasses import replace

import nats
import pytest
from prometheus_client import REGISTRY

from covey.bus.messaging import subjects
from tests.support.bus.peer import task
from tests.support.bus.relay import STREAM
from tests.support.bus.subscriber import Mirror
from tests.support.waiting import until


async def test_retention_is_bounded_and_follows_the_settings(rig):
    for _ in range(5):
        await rig.create(400)
    await rig.relay_all()
    before = await rig.stream()
    assert (before.config.max_age, before.config.max_bytes) == (24 * 3600, 512 * 2**20)
    assert before.state.bytes > 2**20

    async def changed():
        return (await rig.stream()).config.max_age == 3600

    async with rig.relay(events_max_age="1h", events_max_bytes="1Mi"):
        await until(changed)
        await rig.create()
        await rig.relayed()
    after = await rig.stream()
    assert after.state.bytes <= after.config.max_bytes == 2**20
    assert after.state.last_seq == 2001


@pytest.mark.parametrize("settings", [{"events_max_bytes": "100000Ti"}, {"events_replicas": 3}])
async def test_a_retention_that_nats_cannot_give_does_not_stop_the_feed(rig, settings):
    await rig.relay_all()
    await rig.create()
    await rig.relay_all(**settings)
    config = (await rig.stream()).config
    assert (config.max_bytes, config.num_replicas) == (512 * 2**20, 1)
    assert len((await rig.read()).events) == 1


async def test_an_object_too_large_for_nats_is_announced_by_its_metadata(rig):
    large = task("large", 99)
    large = replace(large, metadata=replace(large.metadata, labels={"a": "x" * 2**20}))
    await rig.peer.cache.catch_up()
    position = await rig.peer.create(large)
    await rig.create()
    await rig.relay_all()
    first, second = (await rig.read()).events
    assert first["truncated"] is True
    assert first["data"].keys() == {"apiVersion", "kind", "metadata"}
    assert first["data"]["metadata"]["revision"] == position.sequence
    assert "truncated" not in second


async def test_the_lag_grows_while_nats_is_away(rig):
    def lag():
        return REGISTRY.get_sample_value("covey_relay_lag_commits")

    async with rig.relay():
        await rig.relayed()
        rig.nats.kill()
        for _ in range(3):
            await rig.create()
        await until(lambda: lag() == 3)
        await asyncio.to_thread(rig.nats.start)
        await until(lambda: lag() == 0)


async def test_a_stalled_subscriber_holds_up_neither_the_relay_nor_another(rig):
    url, mirror = rig.nats.config.url_for("subscriber"), Mirror()
    address = url.removeprefix("nats://").rpartition("@")[0]
    user, password = address.split(":")

    async def take(message):
        mirror.take(message)

    async with rig.relay(), await nats.connect(url) as client:
        await rig.relayed()
        # This one never reads its socket, and never acknowledges.
        reader, stalled = await asyncio.open_connection("127.0.0.1", rig.nats.port)
        login = json.dumps({"user": user, "pass": password, "verbose": False, "headers": True})
        stalled.write(f"CONNECT {login}\r\nSUB deliver.stalled 1\r\nPING\r\n".encode())
        await reader.readuntil(b"PONG\r\n")
        stalled.transport.pause_reading()
        stream = client.jetstream(timeout=30)
        await stream.add_consumer(STREAM, durable_name="stalled", deliver_subject="deliver.stalled")
        await stream.subscribe("covey.local.events.>", durable="keen", cb=take)
        for _ in range(5):
            await rig.create(400)
        await until(lambda: len(mirror.events) == 2000, 60)
        behind = await stream.consumer_info(STREAM, "stalled")
        stalled.close()
    assert (behind.ack_floor.stream_seq, behind.num_pending > 0) == (0, True)
    assert mirror.of("task") == await rig.tasks()


async def test_a_subscriber_can_change_nothing_and_hears_no_answers_to_others(rig):
    await rig.create()
    await rig.relay_all()
    forbidden = [
        "covey.local.events.task.default.x",
        *(
            f"$JS.API.STREAM.{verb}.{STREAM}"
            for verb in ("PURGE", "DELETE", "UPDATE", "MSG.DELETE")
        ),
    ]
    inboxes = [f"{subjects.CONTROL_INBOX}.>", ">"]
    errors = asyncio.Queue()
    async with await nats.connect(
        rig.nats.config.url_for("subscriber"), error_cb=errors.put
    ) as client:
        for subject in forbidden:
            await client.publish(subject)
        for subject in inboxes:
            await client.subscribe(subject)
        await until(lambda: errors.qsize() == len(forbidden + inboxes))
    assert all("permissions violation" in str(errors.get_nowait()) for _ in forbidden + inboxes)
    assert (await rig.stream()).state.messages == 1
