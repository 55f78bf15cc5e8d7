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
from tests.support.agent.processes import processes, read_all
from tests.support.paths import ROOT

__all__ = ["processes"]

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


def v2_tree(tmp_path, passed_down):
    """A process in /system.slice/covey.service, with what each level passes to those below."""
    root = tmp_path / "cgroup fs"
    for level, names in zip(
        ("", "system.slice", "system.slice/covey.service"), passed_down, strict=True
    ):
        (root / level).mkdir()
        (root / level / "cgroup.procs").touch()
        (root / level / "cgroup.subtree_control").write_text(names)
    point = str(root).replace(" ", "\\040")
    (tmp_path / "cgroup").write_text("0::/system.slice/covey.service\n")
    (tmp_path / "mountinfo").write_text(f"30 23 0:26 / {point} rw shared:4 - cgroup2 cgroup2 rw\n")
    return root, cgroups.Cgroups("covey-1", WANTED, cgroups.find_parents(WANTED, tmp_path))


def files_in(root):
    return {path: path.read_text() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("in_slice", "home"), [("cpu memory", "system.slice"), ("memory", "")])
def test_v2_uses_the_nearest_cgroup_with_the_controllers_and_changes_no_other(
    tmp_path, in_slice, home
):
    root, limits = v2_tree(tmp_path, ["cpu memory pids", in_slice, ""])
    before, made = files_in(root), root / home / "covey-1"
    assert limits.create() == ((str(made),), [])
    written = {"cpu.max": "50000 100000", "memory.max": "33554432", "memory.swap.max": "0"}
    assert files_in(root) == before | {made / name: text for name, text in written.items()}
    for count in (0, 10):
        (made / "memory.events").write_text(f"oom 3\noom_kill {count}\noom_group_kill 0\n")
        assert cgroups.killed_for_memory(limits.directories) == bool(count)


@pytest.mark.parametrize(("offered", "lacking"), [("memory", ["cpu"]), ("", ["cpu", "memory"])])
def test_each_limit_that_cannot_hold_is_named(tmp_path, offered, lacking):
    made, warnings = v2_tree(tmp_path, [offered, offered, ""])[1].create()
    assert bool(made) == bool(offered)
    assert [text.split(":")[0] for text in warnings] == [
        f"the {name} limit is not enforced" for name in lacking
    ]


def test_v1_is_found_in_a_container_and_with_joined_controllers(tmp_path):
    (tmp_path / "cpu").mkdir()
    (tmp_path / "cpu/cgroup.procs").touch()
    (tmp_path / "cgroup").write_text("3:cpu,cpuacct:/box/1\n4:memory:/box/1\n")
    (tmp_path / "mountinfo").write_text(
        f"1 2 0:3 /box/1 {tmp_path}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    )
    assert cgroups.find_parents(WANTED, tmp_path) == {"cpu": (tmp_path / "cpu", 1)}
    assert cgroups.find_parents(WANTED, tmp_path / "no-proc") == {}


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
