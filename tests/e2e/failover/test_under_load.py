"""The leaders of Redis and of the feed's stream are killed while applies keep coming."""

import asyncio
from contextlib import aclosing, asynccontextmanager, suppress
from itertools import count

import psutil
from nats import connect

from covey.client import Client, Unavailable
from covey.common.background import cancel
from tests.support.bus.relay import STREAM
from tests.support.bus.subscriber import Mirror
from tests.support.cluster.workloads import SLEEP
from tests.support.objects import document
from tests.support.servers.replicated import NatsCluster
from tests.support.waiting import until

WRITERS = 3


class Load:
    """Applies new services, and follows /v1/events meanwhile."""

    def __init__(self, client):
        self._client = client
        self._numbers = count()
        self._jobs = []
        self.acknowledged, self.events = {}, []

    @asynccontextmanager
    async def following(self):
        follower = asyncio.create_task(self._follow())
        self._jobs.append(follower)
        try:
            await self.until(lambda: self.events)
            yield
        finally:
            await cancel(follower)

    async def around(self, fault, until_also=lambda: True):
        """Applies are acknowledged before the fault, and new ones reach the feed after it."""
        writers = [asyncio.create_task(self._write()) for _ in range(WRITERS)]
        self._jobs += writers
        try:
            await self._progress()
            fault()
            await self.until(until_also)
            await self._progress()
        finally:
            await cancel(*writers)

    async def until(self, condition):
        def holds():
            for job in self._jobs:
                if job.done() and not job.cancelled():
                    job.result()
            return condition()

        await until(holds, 180)

    async def _progress(self):
        first = next(self._numbers)

        def published():
            later = {f"default/{name}" for name, n in self.acknowledged.items() if n > first}
            return later & {event.subject for event in self.events}

        await self.until(lambda: len(published()) >= 15)

    async def _write(self):
        while True:
            number = next(self._numbers)
            name = f"load-{number}"
            with suppress(Unavailable):
                await self._client.apply([document(name, replicas=0)])
                self.acknowledged[name] = number
            await asyncio.sleep(0.15)  # A pace that leaves CPU for the other tests.

    async def _follow(self):
        async with aclosing(self._client.events(recent=10_000)) as events:
            async for event in events:
                self.events.append(event)


async def test_losing_the_master_and_the_streams_leader_loses_and_restarts_nothing(
    stack, tmp_path, free_port, new_redises, start_plane
):
    nats = NatsCluster(stack, tmp_path, free_port)
    redises = new_redises(tls=True).start(replicas=2).watch(sentinels=3)
    plane = start_plane(
        ",".join(nats.urls("agent")),
        redis_url=redises.url,
        ca_file=redises.ca_file,
        nats_url=",".join(nats.urls("control")),
        events_replicas=3,
        node_timeout="5m",
    )
    plane.apply("web", replicas=2, task=SLEEP)
    plane.apply("single", task=SLEEP, disconnect={"policy": "fence", "after": "10m"})
    plane.wait_all_healthy()
    lives, token = plane.lives("web", "single"), plane.get("/v1/join-token")["token"]
    assert len(lives) == 3

    async with Client(plane.url, plane.token, timeout=60) as client:
        load = Load(client)
        async with load.following():
            master = redises.master()
            await load.around(redises.servers[master].kill)
            leader = await until(nats.stream_leader, 120)
            await load.around(nats.servers[leader].kill)
            # Each returns believing that it still leads.
            await load.around(redises.servers[master].start)
            await load.around(nats.servers[leader].start, until_also=nats.stream_leader)

            await asyncio.to_thread(plane.wait_all_healthy)
            services = await until(lambda: plane.ask("/v1/services"), 120)
            stored = {service["metadata"]["name"] for service in services["items"]}
            plane.apply("last", replicas=0, task=SLEEP)
            await load.until(lambda: any(e.subject == "default/last" for e in load.events))

    assert load.acknowledged.keys() <= stored
    assert plane.get("/v1/join-token")["token"] == token
    assert plane.lives("web", "single") == lives
    assert all(psutil.Process(pid).cmdline() == SLEEP["command"] for _, pid in lives.values())

    mirror = await read_stream(nats.urls("subscriber")[0], len(load.events))
    assert not mirror.resets
    assert set(mirror.of("service")) >= {f"default/{name}" for name in stored}
    over_http = [event.sequence for event in load.events]
    assert over_http == [event["sequence"] for event in mirror.events[: len(over_http)]]


async def read_stream(url, length):
    mirror = Mirror()
    async with await connect(url) as connection:
        stream = connection.jetstream(timeout=60)
        for number in range(1, length + 1):
            mirror.take(await stream.get_msg(STREAM, number))
    return mirror
