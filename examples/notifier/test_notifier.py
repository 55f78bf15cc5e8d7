# ruff: noqa: ANN001, F401, F811
import asyncio
import json
import re
from contextlib import closing, suppress

import pytest
from notifier import Notifier

from covey.schemas import Service
from covey.testing import covey_client, covey_cluster

# The cluster has one node, so the second replica has nowhere to go.
CRAMPED = {
    "apiVersion": "covey/v1",
    "kind": "Service",
    "metadata": {"name": "web"},
    "spec": {"replicas": 2, "task": {"command": "sleep 600"}, "placement": {"maxPerNode": 1}},
}


@pytest.mark.asyncio
async def test_the_webhook_hears_of_trouble_and_recovery(covey_cluster, covey_client) -> None:
    messages = asyncio.Queue()
    failures = [b"HTTP/1.0 500 Not yet\r\n\r\n"] * 2

    async def webhook(reader, writer) -> None:
        with closing(writer), suppress(EOFError, OSError):
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            if not failures:
                messages.put_nowait(json.loads(body))
            writer.write(failures.pop() if failures else b"HTTP/1.0 200 OK\r\n\r\n")

    async def told(health: str) -> dict:
        async with asyncio.timeout(90):
            while (message := await messages.get())["health"] != health:
                pass
        return message

    assert await covey_client.list(Service) == []
    async with await asyncio.start_server(webhook, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with covey_cluster.running(Notifier(url)):
            await covey_client.apply([CRAMPED])
            assert "default/web is degraded, with 1 of 2 ready" in (await told("degraded"))["text"]
            await covey_client.scale("web", 1)
            assert (await told("healthy"))["service"] == "default/web"
