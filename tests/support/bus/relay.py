"""Real relays between a store and its event stream."""

import asyncio
import os
import signal
import sys
from contextlib import asynccontextmanager
from itertools import count

import nats
import pytest
from nats.js.errors import NotFoundError

from covey.bus.errors import Unavailable
from covey.common.background import cancel
from covey.controllers.main import run_controllers
from covey.controllers.relay.cursor import Cursor
from covey.controllers.relay.publisher import saved_checkpoint
from covey.controllers.settings import ControllerSettings
from covey.schemas import Task
from covey.schemas.objects.kinds import to_document
from tests.support.bus.peer import Peer, task
from tests.support.bus.subscriber import Mirror, pulling
from tests.support.paths import PROGRAMS
from tests.support.waiting import until

STREAM = "COVEY_EVENTS_local"


class RelayRig:
    """A store to write tasks to, relays to run on it, and the feed's subscriber."""

    def __init__(self, redis, nats_server):
        self.redis, self.nats = redis, nats_server
        self.peer = Peer(self.settings(), {}, 1)
        self._numbers = count(1)

    def settings(self, **others):
        return ControllerSettings(redis_url=self.redis.url, nats_url=self.nats.url, **others)

    @asynccontextmanager
    async def relay(self, **settings):
        running = asyncio.create_task(run_controllers(self.settings(**settings), ["relay"]))
        try:
            yield
            assert not running.done(), running.exception()
        finally:
            await cancel(running)

    async def relay_all(self, **settings):
        async with self.relay(**settings):
            await self.relayed()

    async def relay_until_killed(self, at):
        given = {"REDIS_URL": self.redis.url, "NATS_URL": self.nats.url, "LEASE": "2s"}
        environment = os.environ | {f"COVEY_{name}": value for name, value in given.items()}
        script = PROGRAMS / "doomed_relay.py"
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", script, str(at), env=environment
        )
        try:
            assert await asyncio.wait_for(process.wait(), 90) == -signal.SIGKILL
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()

    async def create(self, tasks=1):
        """In one commit."""
        await self.peer.cache.catch_up()
        numbers = [next(self._numbers) for _ in range(tasks)]
        return await self.peer.create(*(task(f"web.{number}", number) for number in numbers))

    async def start_redis(self):
        await asyncio.to_thread(self.redis.start)
        self.peer.leases.clear()

        async def reconnected():
            try:
                return await self.peer.bus.read_log(None)
            except Unavailable:
                return None

        await until(reconnected)

    async def relayed(self):
        """Wait until the store's checkpoint is at its head, and agrees with the stream."""

        async def done():
            saved, info = await saved_checkpoint(self.peer.bus), await self.stream()
            head = (await self.peer.bus.read_log(None)).head
            return info and saved == (info.state.last_seq, Cursor(head))

        await until(done, 60)

    @asynccontextmanager
    async def jetstream(self):
        async with await nats.connect(self.nats.url) as client:
            yield client.jetstream(timeout=30)

    async def stream(self):
        async with self.jetstream() as jetstream:
            try:
                return await jetstream.stream_info(STREAM)
            except NotFoundError:
                return None

    async def read(self, mirror=None):
        """All that the stream holds, through a new consumer."""
        mirror = mirror or Mirror()
        total = len(mirror.events) + (await self.stream()).state.messages
        name = f"reader-{next(self._numbers)}"
        async with pulling(self.nats.config.url_for("subscriber"), mirror, name) as pull:

            async def done():
                await pull()
                return len(mirror.events) >= total

            await until(done, 60)
        return mirror

    async def tasks(self):
        cache = self.peer.cache
        await cache.catch_up()
        stored = cache.view.all(Task).items()
        return {key: to_document(cache.with_revision(obj)) for key, obj in stored}


@pytest.fixture
async def rig(redis_server, nats_server):
    rig = RelayRig(redis_server, nats_server)
    yield rig
    await rig.peer.bus.close()
