"""The API, as a process with few open files, under more watchers than it can hold."""

import asyncio
import resource
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

import httpx2
import psutil
import pytest

from covey.api.server.limits import Capacity
from tests.support.api.server import TOKEN
from tests.support.cluster.dev import clean_environment
from tests.support.objects import document
from tests.support.waiting import eventually, until

SOFT, HARD = 200, 400


@pytest.fixture
def small_api(settings, tmp_path):
    environment = clean_environment() | {
        f"COVEY_{name.upper()}": getattr(settings, name)
        for name in ("redis_url", "nats_url", "listen", "admin_token")
    }
    log = tmp_path / "api.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "covey.cli", "api"],
            env=environment,
            stderr=output,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (SOFT, HARD)),
        )
    try:
        eventually(lambda: probe(settings, "/readyz") == 200, 90)
        yield process
    finally:
        process.terminate()
        process.wait()
    assert "Too many open files" not in log.read_text()
    assert "Traceback" not in log.read_text()


def probe(settings, path):
    with suppress(httpx2.TransportError):
        url = f"http://{settings.listen}{path}"
        return httpx2.get(url, trust_env=False, timeout=30).status_code


@contextmanager
def connections(settings, count, path=None):
    host, port = settings.listen.split(":")
    request = f"GET {path} HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
    with ExitStack() as stack:
        opened = [
            stack.enter_context(socket.create_connection((host, int(port)), timeout=60))
            for _ in range(count)
        ]
        for each in opened if path else ():
            each.sendall(request.encode())
        yield opened


def statuses(opened):
    return Counter(int(each.recv(12).split()[1]) for each in opened)


def test_watchers_beyond_the_limit_are_refused_and_health_stays_up(small_api, settings):
    assert psutil.Process(small_api.pid).rlimit(resource.RLIMIT_NOFILE) == (HARD, HARD)
    most, crowd = Capacity.within(HARD, settings.max_streams).streams, HARD + 50
    with connections(settings, crowd, "/v1/events") as watchers:
        assert statuses(watchers) == {200: most, 503: crowd - most}
        assert (probe(settings, "/healthz"), probe(settings, "/readyz")) == (200, 200)
        with connections(settings, 1, "/v1/events") as [late]:
            refusal = late.makefile().read()
        assert f"already has {most} event streams" in refusal
        assert "hard limit on open files" in refusal

    def admitted():
        with connections(settings, most, "/v1/events") as again:
            return statuses(again) == {200: most}

    eventually(admitted)
    with connections(settings, crowd):  # These never ask anything.
        assert probe(settings, "/healthz") == 200


class TestOneStream:
    @pytest.fixture
    def settings(self, settings):
        return settings.model_copy(update={"max_streams": 1})

    async def test_waits_are_limited_apart_from_streams(self, http):
        path = "/v1/namespaces/default/services/web"
        (await http.put(path, json=document())).raise_for_status()
        query = {"after": (await http.get(path)).json()["metadata"]["revision"], "wait": 60}

        async def feed_answers():
            return (await http.get("/v1/events", params={"follow": False})).is_success

        await until(feed_answers)
        async with http.stream("GET", "/v1/events") as stream:
            assert stream.status_code == 200
            waits = [asyncio.create_task(http.get(path, params=query)) for _ in range(2)]
            [refused], [waiting] = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            assert refused.result().status_code == 503
            assert "COVEY_MAX_STREAMS" in refused.result().json()["error"]["message"]
            (await http.put(f"{path}/scale", json={"replicas": 2})).raise_for_status()
            assert (await waiting).json()["spec"]["replicas"] == 2


def test_every_address_means_both_families():
    """In a network namespace of its own, so that nothing listens on the machine's addresses."""
    script = """
import socket, subprocess, sys
from covey.api.server.listener import listen
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
def reaches(*hosts):
    with listen("[::]:7700"):
        for host in hosts:
            socket.create_connection((host, 7700), timeout=5).close()
reaches("127.0.0.1", "::1")
open("/proc/sys/net/ipv6/conf/all/disable_ipv6", "w").write("1")
reaches("127.0.0.1")
socket.has_dualstack_ipv6 = lambda: False  # As in a kernel without IPv6.
reaches("127.0.0.1")
"""
    done = subprocess.run(["unshare", "--net", sys.executable, "-c", script], capture_output=True)
    if done.stderr.startswith(b"unshare:"):
        pytest.skip("needs root, for a network namespace")
    assert done.returncode == 0, done.stderr.decode()
