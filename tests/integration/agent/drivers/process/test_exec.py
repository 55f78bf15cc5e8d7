import asyncio
import os
from datetime import timedelta

import psutil
import pytest

from covey.agent.drivers.base import Size
from covey.agent.drivers.process.runner.control import runner_pid
from covey.agent.drivers.shared.leases import lease_clock
from covey.schemas.errors import CoveyError
from tests.support.agent.node import alive
from tests.support.agent.process_driver import read_all
from tests.support.waiting import until

STUBBORN = ["sh", "-c", "trap '' TERM HUP; setsid sleep 300 & echo $$ $!; wait"]


async def stubborn(processes, uid="a"):
    attached = await processes.driver.attach(uid, STUBBORN, None)
    return attached, [int(pid) for pid in (await attached.read()).data.split()]


async def ended(pids):
    await until(lambda: not any(map(alive, pids)))


async def test_much_input_comes_back_whole_before_the_exit_code(processes):
    await processes.running("a")
    attached = await processes.driver.attach("a", ["sh", "-c", "cat; echo end >&2; exit 3"], None)
    data = os.urandom(2 << 20)

    async def feed():
        await attached.write(data)
        await attached.end_input()

    assert (await asyncio.gather(read_all(attached), feed()))[0] == (data, b"end\n", 3)
    await attached.close()


async def test_a_terminal_is_resized_and_interrupts(processes):
    await processes.running("a")
    script = "stty size; read line; stty size; exec cat"
    attached = await processes.driver.attach("a", ["sh", "-c", script], Size(24, 80))

    async def shows(text):
        seen = b""
        while text not in seen:
            seen += (await attached.read()).data

    await shows(b"24 80")
    await attached.resize(Size(50, 132))
    await attached.write(b"\n")
    await shows(b"50 132")
    await attached.write(b"\x03")
    assert (await read_all(attached))[2] == 130
    await attached.close()


async def test_unread_output_holds_the_command_up_and_closing_frees_everything(processes):
    await processes.running("a")
    runner = psutil.Process(runner_pid(processes.directory))
    held = runner.num_fds()
    script = "echo $$ > pid; head -c 20000000 /dev/zero; touch done"
    attached = await processes.driver.attach("a", ["sh", "-c", script], None)
    writing = asyncio.create_task(attached.write(bytes(4 << 20)))
    await attached.read()
    assert not (processes.shared / "done").exists()
    await attached.close()
    await writing
    await ended([int((processes.shared / "pid").read_text())])
    await until(lambda: runner.num_fds() <= held)


async def test_a_command_and_its_children_end_on_close_and_with_the_task(processes):
    task = await processes.running("a")
    (first, first_pids), (second, second_pids) = (
        await stubborn(processes),
        await stubborn(processes),
    )
    await first.close()
    await ended(first_pids)
    assert all(map(alive, [task.pid, *second_pids]))
    processes.driver.stop("a", timedelta())
    assert (await read_all(second))[2] == 137
    await second.close()
    await processes.gone("a")
    await ended(second_pids)
    with pytest.raises(CoveyError, match="not running"):
        await processes.driver.attach("a", ["true"], None)


async def test_a_command_ends_when_its_task_is_fenced(processes, monkeypatch):
    processes.driver.renew({"a": lease_clock() + 600})
    await processes.running("a", leased=True)
    attached, pids = await stubborn(processes)
    monkeypatch.setattr(
        "covey.agent.drivers.process.fence.lease_clock", lambda: lease_clock() + 1000
    )
    processes.driver.renew({})
    assert (await read_all(attached))[2] == 137
    await attached.close()
    await ended(pids)


async def test_a_command_ends_with_the_agent(processes):
    task = await processes.running("a")
    attached, pids = await stubborn(processes)
    holder = await asyncio.create_subprocess_exec(
        "sleep", "300", pass_fds=[attached._runner.fileno()]
    )
    await attached.close()  # The other process now stands for the agent.
    assert all(map(alive, pids))
    holder.kill()
    await holder.wait()
    await ended(pids)
    assert alive(task.pid)


async def test_a_missing_command_is_named(processes):
    await processes.running("a")
    with pytest.raises(CoveyError, match="command not found: no-such"):
        await processes.driver.attach("a", ["no-such"], Size(24, 80))
