"""A runner on a full disk, and with few or countless open files."""

import asyncio
import resource
import subprocess
from contextlib import suppress
from datetime import timedelta

import pytest

from covey.agent.drivers.base import End
from covey.agent.drivers.process.runner.control import runner_pid, stop_runner
from covey.agent.drivers.shared.leases import lease_clock
from covey.schemas.objects.task import Cause
from covey.schemas.protocol import LogQuery
from tests.support.agent.process_driver import Processes, needs_root, runner_with
from tests.support.waiting import until


@pytest.fixture
async def on_small_disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "test", tmp_path], check=True)
    processes = Processes(tmp_path / "agent")
    try:
        await processes.open()
        yield processes
        await processes.close()
    finally:
        await asyncio.to_thread(stop_runner, processes.directory)
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(path):
    with suppress(OSError):
        path.write_bytes(bytes(2 << 20))


@needs_root
async def test_a_full_disk_fails_only_new_tasks_and_the_log_tells_of_its_gap(
    on_small_disk, tmp_path
):
    processes, driver, shared = on_small_disk, on_small_disk.driver, on_small_disk.shared
    wait = "until [ -e {} ]; do sleep 0.02; done".format
    script = f"{wait('full')}; seq 200000; : > wrote; {wait('freed')}; echo after; exec sleep 300"
    first_lease = lease_clock() + 3
    driver.renew({"a": first_lease})
    await processes.running("a", script, leased=True)
    fill(tmp_path / "filler")
    driver.renew({"a": lease_clock() + 600})
    (shared / "full").touch()
    await until((shared / "wrote").exists)

    refused = await processes.run("b", "true")
    assert (refused.end, refused.cause) == (End.UNSTARTABLE, Cause.NODE)
    assert "No space left" in refused.reason
    before = await driver.read_logs(LogQuery(uid="a"))
    gap = await driver.read_logs(LogQuery(uid="a", cursor=before.cursor))
    assert "disk is full" in gap.gap
    assert (await driver.read_logs(LogQuery(uid="a", cursor=gap.cursor))).gap is None
    await until(lambda: lease_clock() > first_lease + 0.3)
    assert driver.observe("a").end is None

    (tmp_path / "filler").unlink()
    (shared / "freed").touch()

    async def logs_again():
        page = await driver.read_logs(LogQuery(uid="a", tail=1))
        return [line.text for line in page.lines] == ["after"]

    await until(logs_again)
    fill(tmp_path / "filler")
    driver.stop("a", timedelta())
    assert (await processes.gone("a")).end is End.STOPPED


@needs_root
async def test_a_runner_starts_on_a_full_disk(on_small_disk, tmp_path):
    await on_small_disk.close()
    await asyncio.to_thread(stop_runner, on_small_disk.directory)
    (on_small_disk.directory / "runner/pid").unlink()
    fill(tmp_path / "filler")
    await on_small_disk.open()
    (tmp_path / "filler").unlink()
    await until(lambda: runner_pid(on_small_disk.directory))


@pytest.mark.parametrize("soft", [256, 1 << 30])
async def test_a_tasks_open_files_do_not_follow_the_agents(processes, monkeypatch, soft):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    code = f"import resource as r; r.setrlimit(r.RLIMIT_NOFILE, ({min(soft, hard)}, {hard}))"
    async with runner_with(processes, monkeypatch, code):
        await processes.open()
    assert await processes.output("a", "ulimit -Sn") == [str(min(65536, hard))]
