"""A runner from before an upgrade keeps its tasks, and gets no new ones."""

import asyncio
import errno
from datetime import timedelta

import psutil

from covey.agent.drivers.base import End
from covey.agent.drivers.process.driver import ProcessDriver
from covey.agent.drivers.process.runner.control import runner_pid, stop_runner
from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.process.runner_client import RunnerClient
from covey.agent.drivers.shared.leases import lease_clock
from covey.common.background import cancel
from tests.support.agent.logs import read_page
from tests.support.agent.node import alive
from tests.support.agent.process_driver import runner_with
from tests.support.waiting import until

EARLIER = "from covey.agent.drivers.process.runner import state; state.PROTOCOL = 2"


async def upgrade_with_a_task(processes, monkeypatch):
    """Returns the earlier runner's pid."""
    earlier = RunnerClient(processes.directory)
    async with runner_with(processes, monkeypatch, EARLIER):
        await earlier.open()
    following = asyncio.create_task(earlier.run())
    command = ["/bin/sh", "-c", "echo before; exec sleep 300"]
    request = {"command": command, "env": {}, "cwd": str(processes.shared)}
    earlier.start("old", request | {"signal": 15, "grace": 60})
    await until(lambda: earlier.observe("old"))
    await cancel(following)
    await processes.open()
    return runner_pid(processes.directory)


async def reopen(processes):
    await processes.close()
    await processes.open()


async def test_new_tasks_go_to_a_successor_until_the_earlier_runner_is_idle(processes, monkeypatch):
    earlier = await upgrade_with_a_task(processes, monkeypatch)
    successor = RunnerFiles(processes.directory).successor.agent_directory
    processes.driver.renew({"new": lease_clock() + 600})
    new = await processes.running("new", leased=True)
    await reopen(processes)
    assert psutil.Process(new.pid).ppid() == runner_pid(successor)
    assert psutil.Process(processes.driver.observe("old").pid).ppid() == earlier
    assert await processes.driver.execute("old", ["/bin/true"], timedelta(minutes=1)) is None
    processes.driver.stop("old", timedelta())
    assert (await processes.gone("old")).end is End.STOPPED

    await reopen(processes)
    assert not alive(earlier)
    assert (await read_page(processes.driver, "old")).lines[0].text == "before"
    newest = await processes.running("newest")
    assert psutil.Process(newest.pid).ppid() == runner_pid(processes.directory)
    assert processes.driver.has_lease("new")
    processes.driver.stop("new", timedelta())
    await processes.gone("new")
    await processes.driver.remove("new")
    await reopen(processes)
    assert not successor.exists()


async def test_stopping_the_node_stops_both_runners(processes, monkeypatch):
    await upgrade_with_a_task(processes, monkeypatch)
    pids = [(await processes.running("new")).pid, processes.driver.observe("old").pid]
    await processes.close()
    await asyncio.to_thread(stop_runner, processes.directory)
    assert not any(map(alive, pids))
    await processes.open()


async def test_with_no_space_for_a_successor_the_tasks_are_managed_until_there_is(
    processes, monkeypatch
):
    successor = RunnerFiles(processes.directory).successor.agent_directory
    full, open_runner = [True], ProcessDriver._open_runner

    async def opening(files):
        if full and files.agent_directory == successor:
            raise OSError(errno.ENOSPC, "No space left on device")
        return await open_runner(files)

    monkeypatch.setattr(ProcessDriver, "_open_runner", staticmethod(opening))
    await upgrade_with_a_task(processes, monkeypatch)
    assert alive(processes.driver.observe("old").pid)
    full.clear()
    await until(lambda: not processes.driver._current.outdated)
    assert psutil.Process((await processes.running("new")).pid).ppid() == runner_pid(successor)
