"""An Engine that goes away."""

import asyncio
import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx2
import psutil
import pytest

from covey.agent.drivers.base import DriverUnavailable, End
from covey.schemas.manifest.models import Stop
from tests.drivers.rig import FOREVER, LONG, NOW, PATIENCE, on_cue, opened
from tests.drivers.test_inside import assert_closing_ends_a_command
from tests.drivers.test_lifecycle import COUNTED, IDLE, is_alive
from tests.support.docker import built_image, engine_client
from tests.support.waiting import eventually, until


class PrivateEngine:
    """It has its own network, mounts, processes and /run, so the machine's Engine is safe."""

    def __init__(self, directory):
        self._directory, self.socket = directory, directory / "socket"
        self._process = None

    def start(self, setup="true", under="", **config):
        """`setup` is shell that runs first, within its namespaces. `under` starts dockerd."""
        (self._directory / "config").write_text(json.dumps(config))
        apart = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        daemon = (
            f"mount -t tmpfs tmpfs /run && {setup} && "
            f"exec docker-init -- {under} dockerd --config-file $0/config "
            "--host unix://$0/socket --data-root $0/data --storage-driver vfs "
            "--bridge none --iptables=false"
        )
        with (self._directory / "log").open("ab") as log:
            command = [*apart, "sh", "-c", daemon, self._directory]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually(lambda: self._process.poll() is not None or self._answers(), PATIENCE)
        assert self._process.poll() is None, (self._directory / "log").read_text()

    def stop(self):
        if self._process and self._process.poll() is None:
            try:
                psutil.Process(self._process.pid).children()[0].terminate()
                self._process.wait(PATIENCE)
            finally:
                self._process.kill()

    def _answers(self):
        with suppress(httpx2.HTTPError), engine_client(self.socket) as engine:
            return engine.get("/_ping").is_success


@contextmanager
def own_engine(directory, *setup, **config):
    if os.geteuid() != 0 or not all(map(shutil.which, ["dockerd", "docker-init", "unshare"])):
        pytest.skip("needs root, dockerd and unshare")
    engine = PrivateEngine(directory)
    try:
        engine.start(*setup, **config)
        yield engine
    finally:
        engine.stop()


@pytest.fixture
def private_engine(short_path):
    with own_engine(short_path) as engine:
        yield engine


async def test_an_engine_restart(private_engine, tmp_path):
    with built_image(private_engine.socket) as image:
        async with opened(tmp_path / "agent", private_engine.socket, image) as rig:
            # This Engine's pids mean nothing here, as with Docker Desktop.
            await assert_closing_ends_a_command(rig, None)
            await rig.running("b", f"trap 'exit 0' TERM; {COUNTED}; echo up; {IDLE}")
            await rig.logged("b", "up")
            await asyncio.to_thread(private_engine.stop)
            rig.start("c", "echo later")
            await rig.seen("c", lambda seen: "does not answer" in seen.preparing)
            await asyncio.to_thread(private_engine.start)
            # Its clean exit must not pass for work done.
            assert (await rig.gone("b")).end is End.ORPHANED
            assert "up" in await rig.lines("b")
            assert await rig.written("starts") == "once\n"
            assert await rig.output("c") == ["later"]


class Proxy:
    """A way to the Engine that can be cut, or lose the answer to one request."""

    def __init__(self, socket, engine):
        self.socket, self._engine = socket, engine
        self.lose = []
        self._writers = []

    async def open(self):
        self._server = await asyncio.start_unix_server(self._serve, self.socket)

    def cut(self):
        self._server.close()
        for writer in self._writers:
            writer.close()

    async def _serve(self, reader, writer):
        answers, requests = await asyncio.open_unix_connection(self._engine)
        self._writers += [writer, requests]
        with suppress(OSError):
            requests.write(request := await reader.read(1 << 20))
            lost = bool(self.lose) and self.lose[0] in request and self.lose.pop(0)
            while request and (data := await answers.read(1 << 16)):
                if not lost:
                    writer.write(data)
        writer.close()
        requests.close()


@pytest.fixture
async def proxy(short_path, docker_socket):
    proxy = Proxy(short_path / "socket", docker_socket)
    await proxy.open()
    yield proxy
    proxy.cut()


async def test_containers_outlast_an_outage_and_its_news_is_caught_up(
    proxy, busybox_image, tmp_path
):
    async with opened(tmp_path / "agent", proxy.socket, busybox_image) as rig:
        proxy.lose = [b"/containers/create", b"/start"]
        kept = await rig.running("kept", f"{COUNTED}; {FOREVER}")
        assert proxy.lose == []
        ending = await rig.running("ending", f"{on_cue('go')}; exit 4")
        await rig.running("stopped")
        proxy.cut()
        try:
            rig.cue("go")
            await until(lambda: not is_alive(ending.pid), PATIENCE)
            with pytest.raises(DriverUnavailable):
                await rig.driver.execute("kept", ["true"], LONG)
            await rig.close()
            await rig.open()
            assert rig.driver.observe("kept") == kept
            rig.driver.stop("stopped", NOW)
        finally:
            await proxy.open()
        assert (await rig.gone("ending")).exit_code == 4
        assert (await rig.gone("stopped")).end is End.STOPPED
        assert rig.driver.observe("kept") == kept
        assert await rig.written("starts") == "once\n"


async def test_a_fence_holds_while_the_engine_is_away(proxy, busybox_image, tmp_path):
    async with opened(tmp_path / "agent", proxy.socket, busybox_image) as rig:
        kept = await rig.running("b")
        rig.lease("a", 4)
        fenced = await rig.running("a", leased=True, stop=Stop(grace=NOW))
        proxy.cut()
        try:
            await until(lambda: not is_alive(fenced.pid), PATIENCE)
            assert is_alive(kept.pid)
        finally:
            await proxy.open()
        assert (await rig.gone("a")).end is End.FENCED
