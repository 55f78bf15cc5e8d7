"""An Engine that goes away."""

import asyncio
import re
from contextlib import suppress

import pytest

from covey.agent.drivers.base import DriverUnavailable, End
from covey.schemas.manifest.models.task import Stop
from tests.support.agent.driver import (
    COUNTED,
    FOREVER,
    IDLE,
    LONG,
    NOW,
    TIMEOUT,
    assert_closing_ends_a_command,
    on_cue,
    opened,
)
from tests.support.agent.node import alive
from tests.support.docker.engine import built_image
from tests.support.docker.private_engine import own_engine
from tests.support.waiting import until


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
        with suppress(OSError, EOFError):
            request = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: (\d+)", request)
            requests.write(request + await reader.readexactly(int(length[1]) if length else 0))
            lost = bool(self.lose) and self.lose[0] in request and self.lose.pop(0)
            while data := await answers.read(1 << 16):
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


async def test_containers_outlast_an_outage_and_what_happened_is_caught_up(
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
            await until(lambda: not alive(ending.pid), TIMEOUT)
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
            await until(lambda: not alive(fenced.pid), TIMEOUT)
            assert alive(kept.pid)
        finally:
            await proxy.open()
        assert (await rig.gone("a")).end is End.FENCED
