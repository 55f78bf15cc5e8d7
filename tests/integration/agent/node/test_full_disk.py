"""A node whose disk is full, on a small tmpfs."""

import asyncio
import subprocess
import sys

import pytest

from covey.agent.drivers.docker.shutdown import remove_containers
from covey.agent.drivers.process.runner.control import stop_runner
from covey.agent.drivers.shared.leases import lease_clock
from covey.agent.node.disk import Disk
from covey.common.background import cancel
from covey.schemas.objects.node import ConditionType
from covey.schemas.objects.task import Cause, TaskState
from tests.support.agent.node import FOREVER, UNTIL_GO, Node, alive, sh
from tests.support.agent.small_disk import empty, fill, small_disk_at
from tests.support.waiting import until


@pytest.fixture
def small_disk(tmp_path):
    with small_disk_at(tmp_path / "disk") as disk:
        yield disk


@pytest.fixture
async def node(small_disk):
    node = Node(small_disk / "agent")
    await node.start()
    yield node
    await node.stop()
    empty(small_disk)
    stop_runner(node.directory)
    await asyncio.to_thread(remove_containers, node.directory, lambda: True)


@pytest.mark.parametrize("what", ["blocks", "inodes"])
async def test_a_full_node_says_so_manages_its_tasks_and_opens_again(node, small_disk, what):
    check = {"command": sh("test -e ok"), "interval": "30ms", "timeout": "20s", "failures": 10_000}
    for slot, uid in enumerate(("kept", "stopped"), 1):
        node.assign(uid, sh(f"touch ok; {FOREVER}"), task={"check": check}, slot=slot)
    kept, stopped = await node.ready("kept"), await node.ready("stopped")
    fill(small_disk, what)
    (condition,) = await until(lambda: node.supervisor.conditions)
    assert condition.type is ConditionType.DISK_FULL
    assert ("inodes" in condition.message) == (what == "inodes")

    await node.restart()
    assert (node.supervisor.conditions, node.report("kept")) == ((condition,), kept)
    node.assign("new", sh(FOREVER), slot=3)
    node.assign("staged", sh(FOREVER), run=False, prepare=True)
    assert [node.report(uid).cause for uid in ("new", "staged")] == [Cause.NODE] * 2
    node.assign("stopped", sh(FOREVER), task={"check": check}, slot=2, run=False)
    assert (await node.finished("stopped")).state is TaskState.STOPPED
    assert not alive(stopped.pid)
    node.file("kept", "ok").unlink()
    await node.reaches("kept", lambda report: not report.ready)

    empty(small_disk)
    await until(lambda: not node.supervisor.conditions)
    node.assign("later", sh(FOREVER), slot=3)
    await node.ready("later")
    await node.restart()
    assert node.report("new").cause is Cause.NODE, "its record was written once there was space"


@pytest.mark.parametrize("what", ["blocks", "inodes"])
async def test_an_agent_starts_on_a_full_disk_without_its_runner(node, small_disk, what):
    node.assign("a", sh(FOREVER))
    await node.ready("a")
    await node.stop()
    stop_runner(node.directory)
    fill(small_disk, what)
    await node.start()
    assert node.supervisor.conditions
    assert node.report("a").state is TaskState.STOPPED


async def test_a_full_disk_stops_no_fenced_task(node, small_disk, busybox_image):
    container = {"image": busybox_image, "stop": {"signal": "SIGKILL"}}

    def assign():
        node.assign("process", sh(FOREVER), fence=3)
        node.assign("container", sh(FOREVER), task=container, fence=3, slot=2)

    def renewing(condition):
        return until(lambda: node.renew() and condition())

    assign()
    await renewing(lambda: all(report.ready for report in node.supervisor.reports()))
    before = node.supervisor.reports()
    fill(small_disk)
    filled = node.renew()
    await node.restart()
    assign()
    await renewing(lambda: lease_clock() > filled + 4)
    assert node.supervisor.conditions
    assert {r.uid: r for r in node.supervisor.reports()} == {r.uid: r for r in before}
    for uid in ("process", "container"):
        assert (await node.finished(uid)).cause is Cause.FENCED, "once renewals end"


@pytest.mark.parametrize(("when", "cause"), [("always", Cause.NODE), ("never", Cause.EXIT)])
async def test_an_early_crash_is_the_node_s_unless_the_task_must_not_run_again(
    node, small_disk, when, cause
):
    script = f"touch up; {UNTIL_GO}; echo data > file"
    node.assign("a", sh(script), task={"check": {"command": ["false"]}}, restart=when)
    await until(node.file("a", "up").exists)
    fill(small_disk)
    node.file("a", "go").touch()
    assert (await node.finished("a")).cause is cause


async def test_a_disk_that_takes_no_writes_closes_the_node_until_it_does(node):
    (node.directory / "freed").mkdir()
    node.assign("a", sh(FOREVER))
    assert (await node.finished("a")).cause is Cause.NODE
    assert "cannot write" in node.supervisor.conditions[0].message
    assert not list(node.supervisor.drivers.uids())
    (node.directory / "freed").rmdir()
    await until(lambda: not node.supervisor.conditions)


async def test_the_engine_s_disk_counts_too(small_disk, tmp_path):
    async def data_root():
        return small_disk

    disk = Disk(tmp_path, lambda: None)
    following = asyncio.create_task(disk.follow_engine(data_root))
    fill(small_disk)
    assert str(small_disk) in (await until(disk.check)).message
    await cancel(following)


def test_a_log_on_a_full_disk_ends_no_process():
    script = (
        "import os, structlog; from covey.common.telemetry import configure_logs;"
        "configure_logs('agent'); structlog.get_logger().warning('full'); os._exit(7)"
    )
    with open("/dev/full", "w") as full:
        assert subprocess.run([sys.executable, "-c", script], stderr=full).returncode == 7
