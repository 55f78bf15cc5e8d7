"""What every driver promises about starting, stopping, adopting and fencing."""

import os
import subprocess
import sys
import uuid
from datetime import timedelta

import psutil
import pytest

from covey.agent.drivers.base import End, Mount
from covey.schemas.manifest.models.task import Stop
from tests.support.agent.driver import COUNTED, FOREVER, IDLE, NOW, TIMEOUT, on_cue
from tests.support.agent.node import alive
from tests.support.paths import ROOT
from tests.support.waiting import until

STUBBORN = f"""trap 'echo term >> "$SHARED/signals"' TERM; echo up > "$SHARED/up"; {IDLE}"""


async def test_an_exit_is_told_with_its_code_and_never_repeated(rig, monkeypatch):
    monkeypatch.setenv("AGENT_SECRET", "leaked")
    script = f'{COUNTED}; echo "$WORD$AGENT_SECRET"; echo oops >&2; exit 3'
    rig.start("a", script, env={"WORD": "a b=$c"})
    seen = await rig.run("a", script)
    assert (seen.end, seen.exit_code) == (End.EXITED, 3)
    assert seen.reason == "exited with code 3"
    rig.start("a", script)
    rig.driver.stop("a", NOW)
    assert sorted(await rig.lines("a")) == ["a b=$c", "oops"]
    assert rig.driver.observe("a") == seen
    assert await rig.written("starts") == "once\n"
    for _ in range(2):
        await rig.driver.remove("a")
    await rig.close()
    await rig.open()
    assert list(rig.driver.uids()) == []


async def test_a_missing_command_is_named(rig):
    seen = await rig.run("a", command=("no-such-command",))
    assert seen.end is End.UNSTARTABLE
    assert "no-such-command" in seen.reason


async def test_the_stop_signal_ends_a_program_that_has_no_handler(rig):
    pid = (await rig.running("a", f"echo up; {FOREVER}")).pid
    await rig.logged("a", "up")
    rig.driver.stop("a", NOW)
    seen = await rig.gone("a")
    assert (seen.end, seen.exit_code) == (End.STOPPED, 143)
    assert not alive(pid)


async def test_the_stop_signal_can_be_changed_while_it_runs(rig):
    await rig.running("a", f"trap 'exit 7' USR1; echo up; {IDLE}")
    await rig.logged("a", "up")
    rig.driver.configure("a", Stop(signal="SIGUSR1", grace=timedelta(minutes=5)))
    rig.driver.stop("a", NOW)
    assert (await rig.gone("a")).exit_code == 7


async def test_a_task_that_is_stopped_first_never_starts(rig):
    rig.driver.stop("a", NOW)
    assert (await rig.run("a", COUNTED)).end is End.STOPPED
    await rig.run("b", "true")
    assert not (rig.shared / "starts").exists()


async def test_a_stop_is_completed_without_the_agent(rig):
    pid = (await rig.running("a", STUBBORN, stop=Stop(grace=timedelta(seconds=2)))).pid
    await rig.written("up")
    rig.driver.stop("a", timedelta(seconds=0.3))
    await rig.seen("a", lambda seen: seen.end)
    await rig.close()
    await until(lambda: not alive(pid), TIMEOUT)
    await rig.open()
    seen = await rig.gone("a")
    assert (seen.end, seen.exit_code) == (End.STOPPED, 137)
    assert await rig.written("signals") == "term\n"


async def test_a_later_agent_adopts_what_runs_and_learns_what_ended(rig):
    script = f"{COUNTED}; {FOREVER}"
    before = await rig.running("a", script)
    other = await rig.running("b", f"{on_cue('go')}; exit 4")
    await rig.close()
    rig.cue("go")
    await until(lambda: not alive(other.pid), TIMEOUT)
    await rig.open()
    assert sorted(rig.driver.uids()) == ["a", "b"]
    after = await rig.running("a", script)
    assert (after.pid, after.started) == (before.pid, before.started)
    ended = await rig.gone("b")
    assert (ended.end, ended.exit_code) == (End.EXITED, 4)
    assert await rig.written("starts") == "once\n"


async def test_a_leased_task_starts_only_under_a_lease(rig):
    rig.start("a", leased=True)
    await rig.run("b", "true")
    assert not rig.driver.has_lease("a")
    assert rig.driver.observe("a") is None
    rig.lease("a", 600)
    assert rig.driver.has_lease("a")
    await rig.running("a", leased=True)


async def test_a_lease_runs_out_for_good_with_the_agent_frozen_and_then_dead(rig, engine_and_image):
    await rig.close()
    script = f"{STUBBORN} # {uuid.uuid4()}"
    command = [sys.executable, "-m", "tests.support.agent.driver", rig.directory, script]
    with subprocess.Popen([*command, *engine_and_image], cwd=ROOT) as agent:
        try:
            await rig.written("up")
            everyone = psutil.process_iter(["cmdline"])
            pids = [each.pid for each in everyone if each.info["cmdline"] == ["sh", "-c", script]]
            assert pids
            psutil.Process(agent.pid).suspend()
            assert await rig.written("signals") == "term\n"
        finally:
            agent.kill()
    await until(lambda: not any(map(alive, pids)), TIMEOUT)
    await rig.open()
    rig.lease("a", 600)
    seen = await rig.gone("a")
    assert (seen.end, seen.exit_code) == (End.FENCED, 137)
    assert await rig.written("signals") == "term\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
async def test_another_user_can_use_its_directory_and_mounts(rig):
    secret, volume, host = (rig.directory / name for name in ("secret", "volume", "host"))
    secret.write_text("hunter2\n")
    secret.chmod(0o400)
    for directory in (volume, host):
        directory.mkdir(mode=0o700)
    mounts = (
        Mount(source=secret, target="keys/db", read_only=True),
        Mount(source=volume, target="data"),
        Mount(source=host, target="host", own=False),
    )
    script = 'cd "$SHARED" && id -u && cat keys/db && touch data/kept mine && ! touch host/no 2>&-'
    said = await rig.output("a", script, mounts=mounts, program={"user": "nobody"})
    assert said == ["65534", "hunter2"]
    assert (volume / "kept").exists()
    assert (secret.stat().st_mode & 0o077, host.stat().st_uid) == (0, 0)


async def test_an_unknown_user_is_named(rig):
    seen = await rig.run("a", program={"user": "no-such-user"})
    assert seen.end is End.UNSTARTABLE
    assert "no-such-user" in seen.reason
