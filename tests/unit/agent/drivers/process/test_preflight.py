"""What is found out about a process task before it is started."""

import os
from dataclasses import replace

import pytest

from covey.agent.drivers.base import Unstartable
from covey.agent.drivers.process.preflight import check_launch
from covey.schemas.manifest.models.check import Check
from covey.schemas.manifest.models.content_use import ContentUse
from covey.schemas.manifest.models.program import Resources
from covey.schemas.manifest.models.volume_use import VolumeUse
from tests.support.agent.process_driver import launch_of, needs_root

DATA = (VolumeUse(name="data", path="/data"),)


def check(launch, enforces=(), best_effort=False):
    env = {"PATH": os.defpath} | launch.env
    check_launch(launch, env, enforces, best_effort=best_effort)


def test_what_is_not_there_yet_passes(tmp_path):
    script = ContentUse(name="run", file="bin/run", mode=0o555)
    check(launch_of(tmp_path, ["data/serve"], volumes=DATA))
    check(launch_of(tmp_path, ["./serve"], volumes=DATA, working_dir="/data/app"))
    check(launch_of(tmp_path, ["serve"], {"PATH": f"{tmp_path}/tasks/a/data"}, volumes=DATA))
    check(launch_of(tmp_path, ["bin/run"], configs=(script,)))
    check(launch_of(tmp_path, ["./made-by-main"], uid="a.side"))
    with pytest.raises(Unstartable, match="a mode such as 0555"):
        check(launch_of(tmp_path, ["bin/run"], configs=(replace(script, mode=None),)))


def test_mounts_are_checked(node_files):
    host = (VolumeUse(host=str(node_files), path="/opt"),)
    check(launch_of(node_files, ["opt/good"], volumes=host))
    with pytest.raises(Unstartable, match="command not found: opt/god"):
        check(launch_of(node_files, ["opt/god"], volumes=host))
    nested = (ContentUse(name="conf", file="/data/conf"),)
    with pytest.raises(Unstartable, match="inside another mount"):
        check(launch_of(node_files, ["true"], volumes=DATA, configs=nested))


@needs_root
def test_the_tasks_user_must_be_able_to_use_the_command_and_the_directory(node_files):
    node_files.chmod(0o700)
    check(launch_of(node_files, ["true"], user="nobody", working_dir="/"))
    with pytest.raises(Unstartable, match="permission denied for user nobody"):
        check(launch_of(node_files, [f"{node_files}/good"], user="nobody"))
    with pytest.raises(Unstartable, match="user nobody cannot use"):
        check(launch_of(node_files, ["true"], user="nobody", working_dir=str(node_files)))


@pytest.mark.parametrize(
    ("needed", "fields"),
    [
        ("memory", {"limits": Resources(memory=1 << 30)}),
        ("read-only", {"volumes": (replace(DATA[0], read_only=True),)}),
    ],
)
def test_what_cannot_be_enforced_is_refused_unless_best_effort(tmp_path, needed, fields):
    launch = launch_of(tmp_path, ["true"], **fields)
    check(launch, enforces=[needed])
    check(launch, best_effort=True)
    with pytest.raises(Unstartable, match="cannot be enforced"):
        check(launch, enforces=["cpu"])


@needs_root
def test_a_command_in_a_host_path_under_a_closed_directory_is_not_refused(node_files):
    node_files.chmod(0o700)
    volumes, command = (VolumeUse(host=str(node_files), path="app"),), [str(node_files / "good")]
    with pytest.raises(Unstartable, match="permission denied"):
        check_launch(launch_of(node_files, command, user="nobody"), {}, (), best_effort=False)
    launch = launch_of(node_files, command, user="nobody", volumes=volumes)
    check_launch(launch, {}, (), best_effort=False)


def test_a_check_s_program_is_looked_for_unless_it_has_a_path(tmp_path):
    def try_check(program):
        launch = launch_of(tmp_path, ["true"], check=Check(command=(program,)))
        check_launch(launch, {}, (), best_effort=False)

    try_check("./made-at-start")
    with pytest.raises(Unstartable, match="command not found: pg_isreddy"):
        try_check("pg_isreddy")
