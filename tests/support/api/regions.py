"""The API as region east, with a key for secrets, and a second API that is joined to it."""

import asyncio
from dataclasses import replace

import pytest

from covey.api.main import run_api
from covey.api.settings import ApiSettings
from covey.bus.crypto.keyring import new_key
from covey.client import Client
from covey.common.background import cancel
from tests.support.api.server import TOKEN
from tests.support.objects import document
from tests.support.servers.local import redis_in


def across(*regions, name="web", command="sleep", parallel=0, **spec):
    listed = [{"name": each} if isinstance(each, str) else each for each in regions]
    rules = {"regions": listed, "maxParallel": parallel}
    return document(name, task={"command": [command]}, multiregion=rules, **spec)


@pytest.fixture
async def west(client, settings, tmp_path, free_port):
    """Joined with east. South, which both know, never answers."""
    with redis_in(tmp_path, free_port()) as redis:
        own = {"region": "west", "redis_url": redis.url, "listen": f"127.0.0.1:{free_port()}"}
        serving = asyncio.create_task(run_api(settings.model_copy(update=own)))
        await asyncio.sleep(0)
        async with Client(f"http://{own['listen']}", TOKEN, timeout=90) as other:
            for one, another in ((client, other), (other, client)):
                invitation = await another.invitation()
                await one.add_region(invitation)
                await one.add_region(replace(invitation, name="south"))
            yield other
        await cancel(serving)


@pytest.fixture
def settings(redis_server, nats_server, free_port):
    return ApiSettings(
        region="east",
        redis_url=redis_server.url,
        nats_url=nats_server.url,
        peer_url=nats_server.url,
        listen=f"127.0.0.1:{free_port()}",
        admin_token=TOKEN,
        secrets_key=new_key(),
    )
