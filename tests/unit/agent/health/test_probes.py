"""HTTP checks, against a socket that gives scripted answers."""

import asyncio
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest

from covey.agent.health.probes import probe_port
from covey.cli.install import certificates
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


@asynccontextmanager
async def answering(context=None):
    """Yield a function that probes a server, and the header lines that the server has been sent."""
    lines = []

    async def serve(reader, writer):
        first = await reader.read(3)
        if first == b"GET":
            lines.extend((await reader.readuntil(b"\r\n\r\n")).decode().splitlines()[1:-1])
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n" if first == b"GET" else b"HTTP/1.1 400 No\r\n\r\n")
        writer.close()

    async def probe(**fields):
        check = Check(http="/", timeout=timedelta(seconds=20), **fields)
        return await probe_port(check, "127.0.0.1", {"web": server.sockets[0].getsockname()[1]})

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context) as server:
        yield probe, lines


@pytest.fixture
def untrusted(tmp_path):
    now = datetime.now(UTC)
    pair = certificates.server(None, certificates.authority(None, "a", now), "a", ["a.test"], now)
    (tmp_path / "server.pem").write_text(pair.certificate_pem + pair.key_pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem")
    return context


async def test_headers_are_added_and_replace_the_defaults_whatever_their_case():
    async with answering() as (probe, lines):
        assert await probe(headers={"host": "shop.test", "X-Probe": "a b"}) is None
    defaults = ["User-Agent: covey-check", "Accept: */*"]
    assert lines == ["host: shop.test", *defaults, "X-Probe: a b", "Connection: close"]


@pytest.mark.parametrize(
    ("host", "name"), [(None, None), ("shop.test:8443", "shop.test"), ("[::1]:8443", None)]
)
async def test_tls_takes_any_certificate_and_names_the_host(untrusted, host, name):
    names = []
    untrusted.sni_callback = lambda socket, asked, context: names.append(asked)
    async with answering(untrusted) as (probe, _):
        assert await probe(tls=True, headers={"Host": host} if host else {}) is None
    assert names == [name]


async def test_tls_to_a_plain_port_says_so():
    async with answering() as (probe, _):
        assert "does the port speak HTTPS?" in await probe(tls=True)
