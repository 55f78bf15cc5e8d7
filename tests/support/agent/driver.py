"""A real driver without a supervisor, and short ways to run shell scripts on it."""

import asyncio
import sys
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import pytest

from covey.agent.drivers.base import CONTAINER_TASK_DIR, Launch
from covey.agent.drivers.docker.driver import DockerDriver
from covey.agent.drivers.docker.shutdown import remove_containers
from covey.agent.drivers.process.driver import ProcessDriver
from covey.agent.drivers.process.runner.control import stop_runner
from covey.agent.drivers.shared.leases import lease_clock
from covey.common.background import cancel
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.models.task import Stop
from tests.support.agent.logs import read_page
from tests.support.waiting import until

FOREVER = "exec sleep 600"
IDLE = "while :; do sleep 0.05; done"
COUNTED = 'echo once >> "$SHARED/starts"'
TIMEOUT = 90
LONG = timedelta(minutes=10)
NOW = timedelta()


def on_cue(cue):
    """Shell that waits until the test creates this file in the task's directory."""
    return f'until [ -e "$SHARED/{cue}" ]; do sleep 0.05; done'


class Rig:
    """With a socket, it runs containers. It sees only what the driver has announced."""

    def __init__(self, directory, socket=None, image=None):
        self.directory, self.socket, self.image = directory, socket, image
        self.shared = directory / "tasks" / "a"
        self._announced = {}
        self._running = None
        self.on_change = lambda _: None

    async def open(self):
        self.driver = driver = (
            DockerDriver(self.directory, socket=self.socket)
            if self.socket
            else ProcessDriver(self.directory)
        )
        await driver.open(self._take_change)
        self._announced = {uid: driver.observe(uid) for uid in driver.uids()}
        self._running = asyncio.create_task(driver.run())
        await asyncio.sleep(0)

    def _take_change(self, uid):
        self._announced[uid] = self.driver.observe(uid)
        self.on_change(uid)

    async def close(self):
        """As when the agent ends."""
        running, self._running = self._running, None
        if running and running.done():
            running.result()
        elif running:
            await cancel(running)

    def launch(self, uid, script=FOREVER, *, env=None, program=None, **fields):
        shared = CONTAINER_TASK_DIR if self.socket else str(self.shared)
        usual = {"command": ("sh", "-c", script), "stop": Stop(), "leased": False}
        return Launch(
            uid=uid,
            env={"SHARED": shared} | (env or {}),
            directory=self.shared,
            program=Program(**{"image": self.image} | (program or {})),
            **usual | fields,
        )

    def start(self, uid, script=FOREVER, **fields):
        self.driver.start(self.launch(uid, script, **fields))

    def lease(self, uid, seconds):
        self.driver.renew({uid: lease_clock() + seconds})

    async def seen(self, uid, condition):
        await until(lambda: (now := self._announced.get(uid)) and condition(now), TIMEOUT)
        return self._announced[uid]

    async def running(self, uid, script=FOREVER, **fields):
        self.start(uid, script, **fields)
        seen = await self.seen(uid, lambda seen: seen.pid or seen.end)
        assert not seen.end, seen
        return seen

    async def gone(self, uid):
        return await self.seen(uid, lambda seen: seen.gone)

    async def run(self, uid, script=FOREVER, **fields):
        self.start(uid, script, **fields)
        return await self.gone(uid)

    async def output(self, uid, script=FOREVER, **fields):
        seen = await self.run(uid, script, **fields)
        assert seen.exit_code == 0, seen
        return await self.lines(uid)

    async def page(self, uid, **query):
        page = await read_page(self.driver, uid, **query)
        assert page.error is None
        return page

    async def lines(self, uid, **query):
        return texts(await self.page(uid, **query))

    async def logged(self, uid, text):
        async def has_line():
            return text in await self.lines(uid)

        await until(has_line, TIMEOUT)

    def cue(self, name):
        (self.shared / name).touch()

    async def written(self, name):
        path = self.shared / name
        return await until(lambda: path.exists() and path.read_text(), TIMEOUT)


@asynccontextmanager
async def opened(directory, socket=None, image=None):
    directory.mkdir(mode=0o700)
    rig = Rig(directory, socket, image)
    await rig.open()
    try:
        yield rig
    finally:
        try:
            await rig.close()
        finally:
            await asyncio.to_thread(stop_runner, directory)
            await asyncio.to_thread(remove_containers, directory, lambda: True)


def texts(page):
    return [line.text for line in page.lines]


async def read_all(attached):
    streams = {"stdout": b"", "stderr": b""}
    while not isinstance(output := await attached.read(), int):
        streams[output.stream] += output.data
    await attached.close()
    return streams["stdout"], streams["stderr"], output


async def read_until(attached, wanted):
    said = b""
    while wanted not in said:
        output = await attached.read()
        assert not isinstance(output, int), said
        said += output.data


async def _hold_a_lease(directory, script, socket=None, image=None):
    """An agent for tests to kill or freeze."""
    rig = Rig(Path(directory), socket and Path(socket), image)
    await rig.open()
    rig.lease("a", 5)
    rig.start("a", script, leased=True, stop=Stop(grace=timedelta(seconds=2)))
    while True:
        rig.lease("a", 5)
        await asyncio.sleep(0.1)


async def assert_closing_ends_a_command(rig, terminal):
    await rig.running("a")
    script = """trap '' HUP TERM; sleep 600 & echo $$ $! > "$SHARED/pids"; echo up; wait"""
    attached = await rig.driver.attach("a", ["sh", "-c", script], terminal)
    await read_until(attached, b"up")
    await attached.close()
    alive = 'for pid in $(cat "$SHARED/pids"); do kill -0 $pid && exit 1; done; exit 0'

    async def ended():
        return await rig.driver.execute("a", ["sh", "-c", alive], LONG) is None

    await until(ended, TIMEOUT)
    assert rig.driver.observe("a").end is None


@pytest.fixture(params=["process", "docker"])
def engine_and_image(request):
    names = ("docker_socket", "busybox_image") if request.param == "docker" else ()
    return [request.getfixturevalue(name) for name in names]


@pytest.fixture
async def rig(tmp_path, engine_and_image):
    async with opened(tmp_path / "agent", *engine_and_image) as rig:
        yield rig


if __name__ == "__main__":
    asyncio.run(_hold_a_lease(*sys.argv[1:]))
