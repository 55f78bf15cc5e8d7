import asyncio
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from covey.agent.drivers.process.runner.children.terminator import Tree, find_members
from covey.agent.drivers.process.runner.control import runner_pid, stop_runner
from covey.agent.drivers.shared.portable_process_table import PortableTable
from covey.agent.drivers.shared.process_table import new_mark
from covey.agent.drivers.shared.system import process_table
from covey.schemas.objects.task import TaskState
from tests.support.agent.node import (
    FOREVER,
    POLITE,
    POLITE_STOP,
    UNTIL_GO,
    agent_to_kill,
    alive,
    kill_runner,
    sh,
)
from tests.support.waiting import until


@pytest.fixture
async def successor(idle_node):
    yield idle_node
    await idle_node.stop()


async def test_a_killed_agent_restarts_no_task_and_loses_no_exit_code(successor):
    node = successor
    with agent_to_kill(node, 2, f"echo $$ > pid; {UNTIL_GO}; echo last >&2; exit 9"):
        (first,), (second,) = [await node.written(uid, "pid") for uid in ("t0", "t1")]
    node.file("t0", "go").touch()
    await until(lambda: not alive(int(first)))
    await node.start()
    assert (node.report("t1").pid, node.report("t1").ready) == (int(second), True)
    report = await node.finished("t0")
    assert (report.state, report.exit_code) == (TaskState.FAILED, 9)
    assert await node.log("t0") == ["last"]


async def test_agents_killed_in_the_middle_of_starting_start_each_task_once(successor):
    node, script = successor, f"echo $$ >> starts; {FOREVER}"
    for moment in (0.003, 0.03, 0.06):
        with agent_to_kill(node, 40, script):
            time.sleep(moment)
    await node.start()
    for number in range(40):
        node.assign(f"t{number}", sh(script))
    for number in range(40):
        report = await node.ready(f"t{number}")
        assert await node.written(f"t{number}", "starts") == [str(report.pid)]


async def test_a_stop_completes_without_the_agent(successor):
    node = successor
    with agent_to_kill(node, 1, f"trap '' TERM; echo $$ > pid; {FOREVER}", "stop") as agent:
        assert agent.stdout.readline() == "done\n"
    (pid,) = await node.written("t0", "pid")
    await until(lambda: not alive(int(pid)))
    await node.start()
    report = await node.finished("t0")
    assert (report.state, report.exit_code) == (TaskState.STOPPED, 137)


async def test_a_killed_runner_is_replaced_and_its_tasks_end_gracefully_as_orphans(node):
    node.assign("old", sh(POLITE), task=POLITE_STOP)
    node.assign("done", sh("exit 4"))
    (pid,) = await node.written("old", "pid")
    await node.finished("done")
    killed = kill_runner(node)
    node.assign("new", sh(FOREVER))
    assert (await node.finished("old")).state is TaskState.ORPHANED
    assert not alive(int(pid))
    assert node.file("old", "bye").exists()
    await node.ready("new")
    assert node.report("done").exit_code == 4
    assert runner_pid(node.directory) not in (None, killed)


async def test_a_runner_killed_in_the_middle_of_starting_leaves_nothing_unsupervised(node):
    uids = [f"t{number}" for number in range(60)]
    for uid in uids:
        node.assign(uid, sh(f"echo $$ >> starts; {FOREVER}"))
    await until(lambda: "t1" in node.supervisor.drivers.process.uids())
    kill_runner(node)
    await node.finished("t1")
    for uid in uids:
        report = await node.reaches(uid, lambda report: report.ready or report.state.finished)
        if report.ready:
            await node.written(uid, "starts")
        starts = node.file(uid, "starts")
        pids = [int(pid) for pid in starts.read_text().split()] if starts.exists() else []
        assert len(pids) <= 1
        assert [pid for pid in pids if alive(pid)] == ([report.pid] if report.ready else [])


@pytest.mark.parametrize("killed_first", [False, True])
async def test_stopping_the_runner_stops_its_tasks_in_parallel(node, killed_first):
    # Each exits only once the other has been signalled.
    for uid, other in ("ab", "ba"):
        meet = f"echo > bye; until [ -e ../{other}/bye ]; do sleep 0.02; done"
        node.assign(uid, sh(POLITE.replace("echo > bye", meet)), task=POLITE_STOP)
    pids = [int((await node.written(uid, "pid"))[0]) for uid in "ab"]
    await node.stop()
    if killed_first:
        kill_runner(node)
    await asyncio.wait_for(asyncio.to_thread(stop_runner, node.directory), 30)
    assert runner_pid(node.directory) is None
    assert not any(map(alive, pids))
    await node.start()
    assert [report.state for report in node.supervisor.reports()] == [TaskState.STOPPED] * 2


async def test_after_a_reboot_tasks_are_orphaned(node):
    node.assign("a", sh(FOREVER))
    pid = (await node.ready("a")).pid
    await node.stop()
    kill_runner(node)
    os.kill(pid, signal.SIGKILL)
    for record in (node.directory / "records/a", node.directory / "runner/runs/a"):
        record.write_text(record.read_text().replace(process_table().boot(), "an earlier boot"))
    stop_runner(node.directory)
    await node.start()
    assert node.report("a").state is TaskState.ORPHANED


async def test_a_torn_record_falls_back_and_a_lost_one_leaves_no_process(node):
    for uid in ("torn", "lost"):
        node.assign(uid, sh(FOREVER))
    torn, lost = await node.ready("torn"), await node.ready("lost")
    await node.stop()
    with (node.directory / "records/torn").open("a") as record:
        record.write('\n{"uid":"to')
    (node.directory / "records/lost").write_bytes(b"\0" * 100)
    await node.start()
    assert node.report("torn") == torn
    assert (await node.finished("lost")).state is TaskState.ORPHANED
    assert not alive(lost.pid)


async def test_a_runner_whose_directory_is_deleted_stops_its_tasks_and_exits(node):
    node.assign("a", sh(FOREVER))
    pids = [(await node.ready("a")).pid, runner_pid(node.directory)]
    await node.stop()
    shutil.rmtree(node.directory)
    await until(lambda: not any(map(alive, pids)))


def test_without_proc_a_process_is_found_by_its_variable():
    table, tree = PortableTable(), Tree(new_mark(), None)
    command = [sys.executable, "-IS", "-c", "print(flush=True); input()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with table.marking(tree.mark, {}) as env, subprocess.Popen(command, env=env, **pipes) as child:
        child.stdout.readline()
        assert find_members(table, [tree]) == {tree: {child.pid}}
        child.communicate(b"\n")
    assert find_members(table, [tree]) == {tree: set()}
