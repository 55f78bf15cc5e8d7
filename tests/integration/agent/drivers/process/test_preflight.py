import os
from dataclasses import replace

import pytest

from covey.agent.drivers.base import End, Launch, Unstartable
from covey.agent.drivers.process.preflight import check_launch
from covey.schemas.manifest.models.program import Check, ContentUse, Program, Resources, VolumeUse
from covey.schemas.manifest.models.task import Stop
from tests.support.agent.process_driver import needs_root

DATA = (VolumeUse(name="data", path="/data"),)


@pytest.fixture
def node_files(tmp_path):
    for name, text, mode in [
        ("good", "#!/bin/sh\n", 0o755),
        ("plain", "#!/bin/sh\n", 0o644),
        ("orphan", "#!/no/such/python\n", 0o755),
        ("windows", "#!/bin/sh\r\n", 0o755),
        ("true", "", 0o644),
    ]:
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(mode)
    return tmp_path


def launch_of(directory, command, env=None, uid="a", **program):
    return Launch(
        uid=uid,
        command=("/bin/sh", "-c", command) if isinstance(command, str) else tuple(command),
        env=env or {},
        directory=directory / "tasks" / uid,
        stop=Stop(),
        leased=False,
        program=Program(**program),
    )


def check(launch, enforces=(), best_effort=False):
    env = {"PATH": os.defpath} | launch.env
    check_launch(launch, env, enforces, best_effort=best_effort)


async def test_what_preflight_refuses_does_fail(processes, node_files):
    cases = [
        ("command not found: no-such", ["no-such"], {}),
        ("command not found: ./serve", ["./serve"], {}),
        ("command not found: true", ["true"], {"env": {"PATH": "/nowhere"}}),
        ("command not found: no-such", "no-such --port $PORT", {}),
        ("command not found: no-such", "exec no-such $PORT", {}),
        ("command not found: no-such", "no-such && true", {}),
        ("permission denied", [f"{node_files}/plain"], {}),
        ("permission denied", ["plain"], {"env": {"PATH": f"/nowhere:{node_files}"}}),
        ("permission denied", [str(node_files)], {}),
        ("interpreter was not found", [f"{node_files}/orphan"], {}),
        ("Unix line endings", [f"{node_files}/windows"], {}),
        ('no user "no-such"', ["true"], {"user": "no-such"}),
        ("/no/such does not exist", ["true"], {"working_dir": "/no/such"}),
    ]
    for number, (reason, command, fields) in enumerate(cases):
        launch = launch_of(processes.directory, command, uid=f"t{number}", **fields)
        with pytest.raises(Unstartable, match=reason):
            await processes.driver.preflight(launch, print)
        assert not launch.directory.exists()
        processes.driver.start(launch)
        seen = await processes.gone(launch.uid)
        assert seen.end is End.UNSTARTABLE or seen.exit_code == 127


async def test_what_preflight_passes_does_run(processes, node_files):
    cases = [
        (["./good"], {"working_dir": str(node_files)}),
        (["good"], {"working_dir": str(node_files), "env": {"PATH": "."}}),
        (["true"], {"env": {"PATH": f"{node_files}:{os.defpath}"}}),
        (["true"], {"working_dir": "made/on/demand"}),
        ("no-such || true", {}),
        ("no-such; true", {}),
        ("no-such && false || true", {}),
        ("cd / && true", {}),
        ("exec 2>&1", {}),
        ("A=1 true", {}),
    ]
    for number, (command, fields) in enumerate(cases):
        launch = launch_of(processes.directory, command, uid=f"t{number}", **fields)
        assert await processes.driver.preflight(launch, print) is None
        processes.driver.start(launch)
        assert (await processes.gone(launch.uid)).exit_code == 0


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
