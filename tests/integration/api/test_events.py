import asyncio

import pytest

from covey.api.main import run_api
from covey.client import Gone, Invalid, Unavailable
from covey.common.background import cancel
from covey.schemas import Node, Service
from covey.schemas.api.events import RESET, after_commit, sequence_of
from tests.support.api.events import STREAM
from tests.support.objects import document
from tests.support.waiting import until


def commits(events):
    return [int(event.sequence.split("-")[1]) for event in events]


async def read(client, **options):
    return commits([event async for event in client.events(follow=False, **options)])


async def test_where_a_reader_starts_and_what_it_is_shown(client, http, feed):
    assert await read(client, recent=5) == []
    await feed.tasks(range(1, 4), "db", "shop")
    await feed.reset(4)
    await feed.tasks(range(5, 151))
    assert await read(client) == []
    assert await read(client, recent=2) == [149, 150]
    assert await read(client, recent=999) == list(range(1, 151))
    for start in (1, 64, 149, 150):
        assert await read(client, after=feed.at(start)) == list(range(start + 1, 151))
    for chosen in ({"service": "db"}, {"namespace": "shop"}, {"name": "db-1"}):
        assert await read(client, recent=3, **chosen) == [2, 3, 4]
    assert await read(client, recent=3, kind=Node) == [4]

    query = {"recent": 9, "follow": False, "kind": "Tasks"}
    answer = await http.get("/v1/events", params=query, headers={"Last-Event-ID": feed.at(149)})
    assert answer.headers["Content-Type"].startswith("text/event-stream")
    assert answer.text.count("data: ") == 1
    assert f"id: {feed.at(150)}\ndata: {{" in answer.text


async def test_a_position_that_cannot_be_resumed_from_is_refused(client, http, feed):
    await feed.tasks(range(1, 11))
    await feed.drop_before(6)
    assert await read(client, after=after_commit(feed.era, 5)) == [6, 7, 8, 9, 10]
    for position, error, words in [
        (feed.at(4), Gone, "too old"),
        (sequence_of(feed.era - 1, 8, 0), Gone, "too old"),
        (sequence_of(feed.era + 1, 8, 0), Gone, "another store"),
        (feed.at(999), Gone, "another store"),
        ("17", Invalid, "not a position"),
        ("", Invalid, "not a position"),
    ]:
        with pytest.raises(error, match=words):
            await anext(client.events(after=position))
    assert (await http.get("/v1/events", headers={"Last-Event-ID": "x"})).status_code == 400
    assert (await http.get("/v1/events?kind=pod")).status_code == 400
    await feed.drop_before(11)
    with pytest.raises(Gone, match="too old"):
        await read(client, after=feed.at(1))


async def test_a_list_ahead_of_the_relay_waits_for_it(client, http, feed, gather):
    await client.apply([document()])
    listed = (await client.get(Service, "web")).metadata.revision
    position = (await http.get("/v1/services")).json()["position"]
    assert await read(client, after=position) == []
    seen = gather(client.events(after=position))
    await feed.tasks(range(1, listed + 3))
    await until(lambda: len(seen) >= 2)
    assert commits(seen) == [listed + 1, listed + 2]


async def test_nothing_is_missed_or_repeated_across_restarts(
    api, settings, client, feed, nats_server, gather
):
    for number in range(6):  # So that the store has had every commit that the feed tells of.
        await client.apply([document(f"web{number}")])
    await feed.tasks([1, 2])
    outages = []
    seen = gather(client.events(after=feed.at(1), on_outage=outages.append))
    await until(lambda: seen)
    await cancel(api)
    await feed.tasks([3, 4])
    again = asyncio.create_task(run_api(settings))
    try:
        await until(lambda: len(seen) >= 3)
        nats_server.kill()
        await asyncio.to_thread(nats_server.start)
        await feed.tasks([5, 6])
        await until(lambda: len(seen) >= 5)
        assert commits(seen) == [2, 3, 4, 5, 6]
        assert isinstance(outages[0], Unavailable)
        async with feed.jetstream() as stream:
            assert (await stream.stream_info(STREAM)).state.consumer_count == 0
            await stream.delete_stream(STREAM)
        await feed.create()
        await feed.reset(20)
        await feed.tasks(range(21, 30))
        await until(lambda: len(seen) >= 6)
        assert seen[5].type == RESET
    finally:
        await cancel(again)


async def test_a_stalled_reader_holds_up_nobody_and_is_told_when_overtaken(client, feed, gather):
    await feed.tasks([1, 2])
    slow = client.events(after=feed.at(1))
    seen = [await anext(slow)]
    # More than the sockets and the API's own memory of the feed can hold.
    await feed.tasks(range(3, 503), padding=100_000)
    assert await read(client, after=feed.at(500)) == [501, 502]
    await feed.drop_before(500)
    rest = gather(slow)
    await until(lambda: rest and isinstance(rest[-1], Exception))
    *events, error = rest
    assert isinstance(error, Gone)
    assert "too old" in str(error)
    assert commits(seen + events) == list(range(2, len(events) + 3))
