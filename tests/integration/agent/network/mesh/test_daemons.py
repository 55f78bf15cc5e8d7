import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from covey.agent.drivers.shared.files import try_lock
from covey.agent.network.mesh.daemons import Daemon
from covey.agent.network.mesh.keeper import keeper_stands, wanted
from covey.agent.network.mesh.programs import ProgramFailed
from tests.support.waiting import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the mesh needs Linux")


@pytest.fixture
async def run(tmp_path):
    yield tmp_path / "run"
    for program in ("sleep", "sh"):
        await Daemon(program, tmp_path / "run").stop()


async def test_it_is_found_again_and_replaced_only_for_other_arguments(run):
    assert await Daemon("sleep", run).start("600")
    daemon = Daemon("sleep", run)
    first = daemon.pid
    assert (await daemon.start("600"), daemon.pid) == (False, first)
    assert await daemon.start("601")
    assert daemon.pid not in (None, first)
    await daemon.stop()
    assert (daemon.pid, run.exists()) == (None, False)


async def test_another_process_with_its_pid_is_left_alone(run):
    run.mkdir()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as other:
        (run / "sleep.pid").write_text(f"{other.pid} 1 another-boot")
        (run / "sleep.json").write_text(json.dumps({"boot": "another-boot", "command": ["sleep"]}))
        assert not wanted(run)
        assert await Daemon("sleep", run).start("600")
        assert other.poll() is None


async def test_a_failure_has_its_last_words_and_it_has_none_of_the_agents_variables(run):
    daemon = Daemon("sh", run)
    await daemon.start("-c", 'echo "no port [$HOME$GIVEN]"; exit 1', env={"GIVEN": "x"})
    with pytest.raises(ProgramFailed, match=r"sh has ended: no port \[x\]"):
        await daemon.wait_until(lambda: False)


async def test_a_failure_reads_the_same_at_every_try(run):
    daemon = Daemon("sh", run)
    await daemon.start("-c", "echo 'ERROR: (covey-wg) 2030/01/31 09:00:00 No device: denied'")
    with pytest.raises(ProgramFailed, match="sh has ended: No device: denied"):
        await daemon.wait_until(lambda: False)


async def test_no_other_user_can_give_an_order_or_hold_a_lock(run):
    umask = os.umask(0)
    try:
        await Daemon("sleep", run).start("600")
    finally:
        os.umask(umask)
    assert run.stat().st_mode & 0o777 == 0o755
    assert {file.stat().st_mode & 0o777 for file in run.iterdir()} == {0o600}


async def test_its_log_is_bounded_with_no_agent(run):
    daemon, done = Daemon("sh", run), run / "done"
    script = f"until [ -e {run}/go ]; do :; done; head -c 9000000 /dev/zero; touch {done}; sleep 60"
    await daemon.start("-c", script)
    (run / "go").touch()
    await until(done.exists)
    assert daemon.pid
    assert (run / "sh.log").stat().st_size < 5_000_000


async def test_a_keeper_starts_it_and_revives_it(run):
    code = (
        "from covey.agent.network.mesh.keeper import *; keep(Path(sys.argv[1]), until_idle=False)"
    )
    daemon = Daemon("sleep", run, revive=True)
    with subprocess.Popen([sys.executable, "-c", code, run]) as keeper:
        try:
            await until(lambda: keeper_stands(run))
            await daemon.start("600")
            first = daemon.pid
            assert f"PPid:\t{keeper.pid}\n" in Path(f"/proc/{first}/status").read_text()
            os.kill(first, 9)
            await until(lambda: daemon.pid not in (None, first))
        finally:
            keeper.kill()


KILLED_WHILE_STARTING = """
import asyncio, os, pathlib, sys
from covey.agent.network.mesh import daemons, keeper

def record_and_die(*arguments, record=keeper.replace_file):
    if sys.argv[2] == "after":
        record(*arguments)
    os.kill(os.getpid(), 9)

keeper.replace_file = record_and_die
asyncio.run(daemons.Daemon("sleep", pathlib.Path(sys.argv[1])).start(sys.argv[3]))
"""


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_kill_around_recording_its_pid_leaves_no_lock_and_no_stray(run, when):
    seconds = f"20.{os.getpid()}"
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_STARTING, run, when, seconds])
    assert killed.returncode == -9
    with (run / "sleep.log").open() as log:
        assert try_lock(log)

    def copies():
        return [p for p in psutil.process_iter(["cmdline"]) if seconds in (p.info["cmdline"] or ())]

    await Daemon("sleep", run).stop()
    await until(lambda: not copies(), 10)
