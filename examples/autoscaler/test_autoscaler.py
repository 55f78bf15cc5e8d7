# ruff: noqa: ANN001
import asyncio
from contextlib import suppress

import pytest
from autoscaler import Autoscaler

from covey.schemas import Service

pytest_plugins = ["covey.testing"]

WORKER = {
    "apiVersion": "covey/v1",
    "kind": "Service",
    "metadata": {"name": "worker", "labels": {"autoscale.target": "10", "autoscale.max": "3"}},
    "spec": {"task": {"command": "sleep 600"}},
}


@pytest.mark.asyncio
async def test_replicas_follow_the_load(covey_cluster, covey_client) -> None:
    load = "15"

    async def report(reader, writer) -> None:
        with suppress(EOFError, OSError):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(f"HTTP/1.0 200 OK\r\n\r\n{load}".encode())
        writer.close()

    async def scaled_to(replicas: int) -> None:
        async with asyncio.timeout(90):
            service = await covey_client.get(Service, "worker")
            while service.spec.replicas != replicas:
                service = await covey_client.changed(service)

    await covey_client.apply([WORKER])
    async with await asyncio.start_server(report, "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with covey_cluster.running(Autoscaler(url, interval=0.2)):
            await scaled_to(2)
            load = "1000"
            await scaled_to(3)
            load = "0"
            await scaled_to(1)
