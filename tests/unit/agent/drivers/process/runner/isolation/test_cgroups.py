"""Finding and setting cgroups, in an imitation of their file system."""

import pytest

from covey.agent.drivers.process.runner.isolation import cgroups

WANTED = {"cpu": 0.5, "memory": 32 << 20}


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
