"""A real process driver and runner, without a supervisor."""

import asyncio
import os
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest

from covey.agent.drivers.base import Launch
from covey.agent.drivers.process.driver import ProcessDriver
from covey.agent.drivers.process.runner.control import stop_runner
from covey.common.background import cancel
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.models.task import Stop
from tests.support.agent.logs import read_page
from tests.support.agent.node import FOREVER
from tests.support.waiting import until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")


class Processes:
    def __init__(self, directory):
        self.directory = directory
        self.shared = directory / "tasks" / "a"

    async def open(self, best_effort=False):
        self.driver = ProcessDriver(self.directory, best_effort)
        await self.driver.open(lambda _: None)
        self._running = asyncio.create_task(self.driver.run())
        await asyncio.sleep(0)

    async def close(self):
        await cancel(self._running)

    def start(self, uid, script, *, env=None, mounts=(), leased=False, **program):
        launch = Launch(
            uid=uid,
            command=("sh", "-c", script),
            env=env or {},
            directory=self.shared,
            stop=Stop(grace=timedelta(minutes=5)),
            leased=leased,
            program=Program(**program),
            mounts=tuple(mounts),
        )
        self.driver.start(launch)

    async def running(self, uid, script=FOREVER, **fields):
        self.start(uid, script, **fields)
        seen = await until(
            lambda: (now := self.driver.observe(uid)) and (now.pid or now.end) and now
        )
        assert seen.pid, seen.reason
        return seen

    async def gone(self, uid):
        return await until(lambda: (now := self.driver.observe(uid)) and now.gone and now)

    async def run(self, uid, script, **fields):
        self.start(uid, script, **fields)
        return await self.gone(uid)

    async def output(self, uid, script, **fields):
        seen = await self.run(uid, script, **fields)
        assert seen.exit_code == 0, seen
        return await self.lines(uid)

    async def lines(self, uid):
        return [line.text for line in (await read_page(self.driver, uid)).lines]


@pytest.fixture
async def processes(tmp_path):
    directory = tmp_path / "agent"
    directory.mkdir(mode=0o700)
    processes = Processes(directory)
    await processes.open()
    yield processes
    await processes.close()
    await asyncio.to_thread(stop_runner, directory)


async def read_all(attached):
    streams = {"stdout": b"", "stderr": b""}
    while not isinstance(output := await attached.read(), int):
        streams[output.stream] += output.data
    return streams["stdout"], streams["stderr"], output


@asynccontextmanager
async def runner_with(processes, monkeypatch, code):
    """Replace the runner with one that runs this code first."""
    (processes.directory / "sitecustomize.py").write_text(code)
    await processes.close()
    await asyncio.to_thread(stop_runner, processes.directory)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(processes.directory))
        yield


@pytest.fixture
def node_files(tmp_path):
    for name, text, mode in [
        ("good", "#!/bin/sh\n", 0o755),
        ("plain", "#!/bin/sh\n", 0o644),
        ("orphan", "#!/no/such/python\n", 0o755),
        ("windows", "#!/bin/sh\r\n", 0o755),
        ("true", "", 0o644),
    ]:
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(mode)
    return tmp_path


def launch_of(directory, command, env=None, uid="a", **program):
    return Launch(
        uid=uid,
        command=("/bin/sh", "-c", command) if isinstance(command, str) else tuple(command),
        env=env or {},
        directory=directory / "tasks" / uid,
        stop=Stop(),
        leased=False,
        program=Program(**program),
    )
