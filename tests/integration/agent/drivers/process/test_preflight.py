"""The process driver's preflight agrees with what happens when the task is started."""

import os

import pytest

from covey.agent.drivers.base import End, Unstartable
from tests.support.agent.process_driver import launch_of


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
