"""The API in this process, on real Redis and NATS, with no controllers."""

import asyncio
from dataclasses import dataclass

import httpx2
import pytest

from covey.api.main import run_api
from covey.api.settings import ApiSettings
from covey.bus.cache.cache import Cache
from covey.bus.cache.view import Change
from covey.bus.connection import Bus
from covey.client import Client
from covey.common.background import cancel
from covey.schemas.objects.kinds import KINDS
from tests.support.waiting import until

TOKEN = "test-token"


@dataclass
class Controllers:
    """Writes to the store as the controllers would."""

    bus: Bus
    cache: Cache

    async def lead(self, *names):
        for name in names:
            await self.bus.lease("acquire", name, "test", 600, False)
            assert await self.bus.lease("renew", name, "test", 600, True)

    async def view(self):
        await self.cache.catch_up()
        return self.cache.view

    async def write(self, writer, old, new):
        if writer not in await self.bus.leaders():  # Acquiring again would briefly hide it.
            await self.lead(writer)
        await self.cache.catch_up()
        await self.cache.commit(self.cache.prepare(writer, [Change(old, new)], token="test"))

    async def position(self):
        return (await self.bus.read_log(None)).head


@pytest.fixture
def settings(redis_server, nats_server, free_port):
    return ApiSettings(
        redis_url=redis_server.url,
        nats_url=nats_server.url,
        listen=f"127.0.0.1:{free_port()}",
        admin_token=TOKEN,
    )


@pytest.fixture
async def api(settings):
    """The running task."""
    serving = asyncio.create_task(run_api(settings))
    await asyncio.sleep(0)  # It listens before its first await.
    yield serving
    await cancel(serving)


@pytest.fixture
async def http(api, settings):
    async with httpx2.AsyncClient(
        base_url=f"http://{settings.listen}",
        headers={"Authorization": f"Bearer {TOKEN}"},
        trust_env=False,
        verify=False,
        timeout=90,
    ) as session:
        yield session


@pytest.fixture
async def client(api, settings):
    async with Client(f"http://{settings.listen}", TOKEN, timeout=90) as connected:
        yield connected


@pytest.fixture
async def controllers(settings):
    bus = Bus(settings, "test")
    running = asyncio.create_task(bus.run())
    await until(bus.messenger.connected.is_set)
    yield Controllers(bus, Cache(bus, KINDS.values()))
    await cancel(running)
