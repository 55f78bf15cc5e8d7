import os
import signal
from datetime import timedelta
from pathlib import Path

import pytest

from covey.agent.drivers.base import End
from covey.agent.drivers.process.runner.control import runner_pid
from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.process.runner.isolation import cgroups
from covey.agent.drivers.process.runner.state import load_run
from covey.schemas.manifest.models.program import Resources
from covey.schemas.objects.task import Cause
from tests.support.agent.process_driver import read_all
from tests.support.paths import ROOT

LIMITS = Resources(cpu=0.5, memory=32 << 20)
WANTED = {"cpu": 0.5, "memory": 32 << 20}

needs_cgroups = pytest.mark.skipif(
    len(cgroups.find_parents(cgroups.CONTROLLERS)) < 2, reason="no cgroups that can be written to"
)


def cgroups_of(processes, uid):
    return [Path(path) for path in load_run(RunnerFiles(processes.directory), uid).cgroups]


def members(cgroup):
    return set(map(int, (cgroup / "cgroup.procs").read_text().split()))


@needs_cgroups
async def test_a_task_and_its_commands_are_in_cgroups_that_outlast_the_agent(processes):
    assert processes.driver.enforces_limits
    seen = await processes.running("a", limits=LIMITS)
    made = cgroups_of(processes, "a")
    assert made and not seen.warning
    await processes.close()
    await processes.open()
    assert all(members(cgroup) == {seen.pid} for cgroup in made)
    quotas = [
        path
        for cgroup in made
        for name in ("cpu.max", "cpu.cfs_quota_us")
        for path in cgroup.glob(name)
    ]
    assert [path.read_text().split()[0] for path in quotas] == ["50000"]
    attached = await processes.driver.attach("a", ["cat", "/proc/self/cgroup"], None)
    assert (await read_all(attached))[0] == Path(f"/proc/{seen.pid}/cgroup").read_bytes()
    await attached.close()
    processes.driver.stop("a", timedelta())
    assert (await processes.gone("a")).cause is None
    assert not any(cgroup.exists() for cgroup in made)


@needs_cgroups
async def test_only_the_kernels_kill_is_reported_as_out_of_memory(processes):
    hungry = await processes.run(
        "a", "exec dd if=/dev/zero of=/dev/null bs=200M count=1", limits=LIMITS
    )
    assert (hungry.cause, hungry.exit_code) == (Cause.OUT_OF_MEMORY, 137)
    killed = await processes.run("b", "kill -9 $$", limits=LIMITS)
    assert (killed.cause, killed.exit_code) == (None, 137)


@needs_cgroups
async def test_neither_a_failed_start_nor_a_killed_runner_leaves_a_cgroup(processes):
    failed = await processes.run("b", "true", limits=LIMITS, working_dir="/no/such/place")
    assert (failed.end, "/no/such/place" in failed.reason) == (End.UNSTARTABLE, True)
    await processes.running("a", limits=LIMITS)
    os.kill(runner_pid(processes.directory), signal.SIGKILL)
    assert (await processes.gone("a")).end is End.ORPHANED
    made = cgroups_of(processes, "a") + cgroups_of(processes, "b")
    assert made and not any(cgroup.exists() for cgroup in made)


async def test_a_task_without_limits_gets_no_cgroup(processes):
    await processes.running("a")
    assert cgroups_of(processes, "a") == []


@needs_cgroups
async def test_a_limit_that_the_kernel_refuses_stops_the_start_unless_best_effort(processes):
    refused = await processes.run("a", "true", limits=Resources(cpu=1e12))
    assert refused.end is End.UNSTARTABLE
    assert refused.reason.startswith("the cpu limit cannot be enforced")
    await processes.close()
    await processes.open(best_effort=True)
    seen = await processes.run("b", "true", limits=Resources(cpu=1e12))
    assert seen.exit_code == 0
    assert seen.warning.startswith("the cpu limit is not enforced")
    assert not any(cgroup.exists() for uid in "ab" for cgroup in cgroups_of(processes, uid))


@pytest.fixture
def under_systemd(tmp_path, monkeypatch):
    """An imitation of a machine with cgroup v2, whose slice would do until root logs out."""
    unit, delegated = tmp_path / "covey-agent.service", tmp_path / "covey-tasks.scope"
    for directory in (tmp_path, unit, delegated):
        directory.mkdir(exist_ok=True)
        (directory / "cgroup.controllers").write_text("cpu memory pids")
    in_slice = dict.fromkeys(WANTED, cgroups.CgroupParent(tmp_path, 2))
    monkeypatch.setattr(cgroups, "find_parents", lambda _: in_slice)
    monkeypatch.setattr(
        cgroups, "unified_cgroup", lambda of: [unit if of.name == "self" else delegated, tmp_path]
    )
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(cgroups, "_BOOTED_WITH_SYSTEMD", tmp_path)
    monkeypatch.setattr(cgroups, "_SEARCH_PATH", str(tmp_path))
    return delegated


def test_under_systemd_tasks_are_in_a_delegated_scope_that_holds_no_process(
    under_systemd, tmp_path
):
    stand_in = tmp_path / "systemd-run"
    stand_in.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/asked; exec /bin/cat\n')
    stand_in.chmod(0o755)
    assert cgroups.set_up_parents() == dict.fromkeys(WANTED, (under_systemd, 2))
    assert "--property=Delegate=cpu memory" in (tmp_path / "asked").read_text()
    assert (under_systemd / "runner/cgroup.procs").read_text() == "0"
    assert (under_systemd / "cgroup.subtree_control").read_text() == "+cpu +memory"


def test_under_systemd_a_cgroup_that_was_not_delegated_is_never_used(under_systemd):
    assert cgroups.set_up_parents() == {}


def test_the_agents_unit_is_delegated_and_leaves_its_tasks_running():
    unit = (ROOT / "deploy/systemd/covey-agent.service").read_text()
    assert {"Delegate=cpu memory", "KillMode=process"} <= set(unit.splitlines())
