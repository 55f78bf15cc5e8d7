"""Leases, with real processes. A long lease is made short by dating its renewal back."""

import asyncio
import os
import signal
import sys
from contextlib import contextmanager, suppress

import pytest

from covey.agent.drivers.base import DriverUnavailable
from covey.agent.drivers.process import runner_client
from covey.agent.drivers.process.runner.control import runner_pid
from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.shared.leases import lease_clock, write_lease_file
from covey.agent.drivers.shared.system import process_table
from covey.schemas.objects.task import Cause, TaskState
from tests.support.agent.node import FOREVER, agent_to_kill, alive, kill_runner, sh
from tests.support.waiting import eventually, until

HOUR = 3600
LEASE = 2
# Both it and a child in a session of its own outlive SIGTERM.
STUBBORN = f"""
"{sys.executable}" -ISc '
import os, signal, time
os.setsid()
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if not os.fork():
    print(os.getpid(), flush=True)
    time.sleep(300)' >> pids
trap 'echo term >> signals' TERM
echo $$ >> pids
while :; do sleep 0.02; done 2>/dev/null
"""


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def expire_in(node, seconds):
    """Renew an hour's lease so that this much of it is left, and return its expiry."""
    return node.renew(ago=HOUR - seconds) + HOUR


async def while_renewing(node, awaitable):
    waiting = asyncio.ensure_future(awaitable)
    while not waiting.done():
        expire_in(node, LEASE)
        await asyncio.wait([waiting], timeout=0.05)
    return waiting.result()


async def start_stubborn(node, **stop):
    node.assign("a", sh(STUBBORN), fence=HOUR, task={"stop": {"grace": "1s"} | stop})
    pids = await while_renewing(node, node.written("a", "pids", lines=2))
    await while_renewing(node, node.ready("a"))
    return [int(pid) for pid in pids]


async def all_dead(pids):
    await until(lambda: not any(map(alive, pids)))


def assert_fenced(report):
    assert (report.state, report.cause) == (TaskState.STOPPED, Cause.FENCED)
    assert "lease ran out" in report.reason


async def test_silence_fences_a_task_with_one_signal_and_its_grace_and_spares_others(node):
    node.assign("other", sh(FOREVER), slot=2)
    pids = await start_stubborn(node, delay="1h")
    expires = expire_in(node, LEASE)
    report = await node.finished("a")
    assert lease_clock() >= expires + 1
    assert_fenced(report)
    assert not any(map(alive, pids))
    assert await node.written("a", "signals") == ["term"]
    assert node.report("other").ready


async def test_a_node_without_fence_tasks_keeps_no_leases(node):
    node.assign("a", sh(FOREVER))
    await node.ready("a")
    node.renew()
    assert not (node.directory / "runner/leases").exists()


async def test_a_fence_task_starts_only_under_a_valid_lease(node):
    node.assign("a", sh(FOREVER), fence=HOUR)
    expire_in(node, -1)
    node.assign("later", sh(FOREVER), slot=2)
    await node.ready("later")
    assert node.report("a").state is TaskState.STARTING
    node.renew()
    await node.ready("a")


@pytest.mark.parametrize("called_off", [False, True])
async def test_a_start_that_sat_in_the_socket_waits_for_a_new_lease(node, called_off):
    node.assign("first", sh(FOREVER), slot=3)
    await node.ready("first")
    with frozen(runner_pid(node.directory)):
        node.assign("a", sh(FOREVER), fence=HOUR)
        expires = expire_in(node, 0.3)
        await until(lambda: lease_clock() > expires)
        if called_off:
            node.assign("a", sh(FOREVER), fence=HOUR, run=False)
            node.renew()
    node.assign("later", sh(FOREVER), slot=2)
    await node.ready("later")
    assert not node.file("a", "").exists()
    node.renew()
    if called_off:
        assert (await node.finished("a")).pid is None
    else:
        await node.ready("a")


async def test_renewals_and_an_agents_restart_keep_a_task_past_its_first_lease(node):
    await start_stubborn(node)
    first, before = expire_in(node, LEASE), node.report("a")
    node.renew()
    await node.restart()
    await until(lambda: lease_clock() > first + 0.3)
    assert node.report("a") == before
    assert not node.file("a", "signals").exists()


async def test_a_runner_that_thaws_honours_the_renewals_that_it_slept_through(node):
    await start_stubborn(node)
    first = expire_in(node, LEASE)
    with frozen(runner_pid(node.directory)):
        node.renew()
        await until(lambda: lease_clock() > first)
    node.assign("later", sh(FOREVER), slot=2)
    await node.ready("later")
    assert node.report("a").ready


async def test_the_agent_fences_and_reports_without_a_frozen_runner(node):
    pids = await start_stubborn(node)
    with frozen(runner_pid(node.directory)):
        await node.reaches("a", lambda report: not report.ready)
        node.renew()  # Too late.
        assert_fenced(await node.finished("a"))
        assert not any(map(alive, pids))
        assert await node.written("a", "signals") == ["term"]
        node.supervisor.retain(set())
    await until(lambda: node.report("a") is None)
    assert list(node.directory.rglob("a")) == []


async def test_a_late_renewal_revives_nothing_though_no_one_had_noticed_the_lapse(node):
    pids = await start_stubborn(node)
    with frozen(runner_pid(node.directory)):
        expires = expire_in(node, LEASE)
        eventually(lambda: lease_clock() > expires)  # This blocks the agent as well.
        node.renew()
        await node.stop()
    await all_dead(pids)
    await node.start()
    assert_fenced(await node.finished("a"))


async def test_a_new_agent_fences_while_it_waits_for_a_frozen_runner(node):
    pids = await start_stubborn(node)
    await node.stop()
    with frozen(runner_pid(node.directory)):
        starting = asyncio.create_task(node.start())
        await all_dead(pids)
    await starting
    assert_fenced(await node.finished("a"))


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL])
async def test_the_runner_fences_without_the_agent(idle_node, fault):
    node = idle_node
    with agent_to_kill(node, 1, STUBBORN, "fence") as agent:
        pids = [int(pid) for pid in await node.written("t0", "pids", lines=2)]
        agent.send_signal(fault)
        await all_dead(pids)
    assert await node.written("t0", "signals") == ["term"]
    await node.start()
    assert_fenced(await node.finished("t0"))
    await node.stop()


@pytest.mark.parametrize("how", ["frozen", "inherited"])
async def test_grace_runs_from_the_expiry_and_not_from_when_it_is_noticed(node, how):
    pids = await start_stubborn(node, grace="1m", delay="1h")
    await node.stop()
    # A minute's grace that is nearly spent, as after a suspend.
    files, boot = RunnerFiles(node.directory), process_table().boot()
    with frozen(runner_pid(node.directory)):
        spent = lease_clock() - 59
        write_lease_file(files.leases, boot, {"a": spent})
        if how == "inherited":
            run = files.runs / "a"
            run.write_text(run.read_text().replace('"expires":', f'"expires":{spent},"was":'))
            kill_runner(node)
        starting = asyncio.create_task(node.start())
        if how == "inherited":
            await starting
            await node.stop()
        await all_dead(pids)
    await starting
    assert lease_clock() < spent + 59 + 60


async def test_a_lapse_cuts_short_the_delay_of_an_ordinary_stop(node):
    pids = await start_stubborn(node, delay="1h")
    node.assign(
        "a", sh(STUBBORN), fence=HOUR, task={"stop": {"grace": "1s", "delay": "1h"}}, run=False
    )
    await node.stop()
    await all_dead(pids)
    assert await node.written("a", "signals") == ["term"]


async def test_a_killed_runners_fence_task_is_stopped(node):
    pids = await start_stubborn(node)
    node.renew()
    kill_runner(node)
    assert (await node.finished("a")).state is TaskState.ORPHANED
    assert not any(map(alive, pids))


async def test_an_agent_that_can_get_no_runner_ends_fence_tasks_before_it_exits(
    idle_node, monkeypatch
):
    node = idle_node
    await node.start()
    pids = await start_stubborn(node)
    node.renew()
    await node.stop()
    kill_runner(node)
    monkeypatch.setattr(runner_client, "_START_ATTEMPTS", 0)
    with pytest.raises(DriverUnavailable):
        await node.start()
    assert not any(map(alive, pids))
