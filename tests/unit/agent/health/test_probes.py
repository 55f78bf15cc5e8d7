"""HTTP checks, against a socket that gives scripted answers."""

import asyncio
from datetime import timedelta

import pytest

from covey.agent.health.probes import probe_port
from covey.schemas.manifest.models.check import Check


@pytest.mark.parametrize(
    ("answer", "miss"),
    [
        (b"HTTP/1.1 302 Found\r\nLocation: /gone\r\n\r\n", None),
        (b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\nHTTP/1.1 200 OK\r\n\r\n", None),
        (b"HTTP/1.1 200 OK\n", None),
        (b"HTTP/1.1 200 OK\r\nhealthy\r\n\r\n", None),
        (b"HTTP/1.0 500 Oops\r\n\r\n", "GET /a b: status 500"),
        (b"SSH-2.0\r\n", "GET /a b: no HTTP answer"),
        (b"", "GET /a b: no HTTP answer"),
    ],
)
async def test_an_http_probe_judges_the_first_final_status(answer, miss):
    requests = []

    async def serve(reader, writer):
        requests.append((await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[0])
        writer.write(answer)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        ports = {"http": server.sockets[0].getsockname()[1]}
        check = Check(http="/a b", timeout=timedelta(seconds=20))
        assert await probe_port(check, "127.0.0.1", ports) == miss
    assert requests == [b"GET /a%20b HTTP/1.1"]
