"""An empty answer would make every poller drop every address."""

import asyncio

import httpx2

from covey.api.main import run_api
from covey.api.settings import ApiSettings
from covey.common.background import cancel

PATHS = ("/v1/endpoints", "/v1/discovery/prometheus", "/v1/discovery/traefik")


async def test_discovery_needs_the_token_and_is_503_without_the_store(nats_server, free_port):
    settings = ApiSettings(
        redis_url=f"redis://127.0.0.1:{free_port()}",
        nats_url=nats_server.url,
        listen=f"127.0.0.1:{free_port()}",
        admin_token="token",
    )
    serving = asyncio.create_task(run_api(settings))
    await asyncio.sleep(0)  # It listens before its first await.
    try:
        url = f"http://{settings.listen}"
        async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=60) as http:
            for headers, status in (({}, 401), ({"Authorization": "Bearer token"}, 503)):
                answers = await asyncio.gather(*(http.get(p, headers=headers) for p in PATHS))
                assert [answer.status_code for answer in answers] == [status] * len(PATHS)
    finally:
        await cancel(serving)
