"""Who gets a process task's stop signal."""

import signal
import sys
from datetime import timedelta

import pytest

from covey.agent.drivers.base import Launch
from covey.schemas.manifest.models.task import Stop
from tests.support.waiting import until

SERVER = """
import signal, subprocess, sys, time
worker = subprocess.Popen([sys.executable, "-c", "print(flush=True); input()"], stdin=-1, stdout=-1)
worker.stdout.readline()
got = []
signal.signal(int(sys.argv[1]), lambda *_: got.append(1))
open("up", "w").close()
while not got:
    time.sleep(0.01)
time.sleep(0.3)
worker.communicate(b"\\n")
print("signals", len(got), "worker", worker.returncode, flush=True)
sys.exit(7)
"""
# It still holds the last line when the program has ended, as any filter may on a busy machine.
SLOW_FILTER = "perl -e '@lines = <STDIN>; select(undef, undef, undef, 0.3); print @lines'"


@pytest.mark.parametrize(
    ("script", "name"),
    [
        ("exec serve", "SIGTERM"),
        ("true && serve && touch next", "SIGTERM"),
        ("serve; touch next", "SIGTERM"),
        ("serve; touch next", "SIGINT"),
        ("serve; touch next", "SIGQUIT"),
        ("serve; touch next", "SIGWINCH"),
        ("serve; touch next", "SIGRTMIN+3"),
        ("serve | cat | cat", "SIGTERM"),
        ("(serve; touch next) | cat", "SIGTERM"),
        ("sleep 300 | serve", "SIGTERM"),
        (f"serve | {SLOW_FILTER}", "SIGTERM"),
        ("serve >&2 | sleep 300", "SIGTERM"),
    ],
)
async def test_the_program_has_one_signal_and_its_grace_and_ends_its_own_worker(
    processes, script, name
):
    shared = processes.shared
    shared.mkdir(parents=True)
    (shared / "serve.py").write_text(SERVER)
    base, _, offset = name.partition("+")
    serve = f"{sys.executable} -IS serve.py {signal.Signals[base] + int(offset or 0)}"
    stop = Stop(signal=name, grace=timedelta(minutes=5))
    command = ("/bin/sh", "-c", script.replace("serve", serve))
    processes.driver.start(
        Launch(uid="a", command=command, env={}, directory=shared, stop=stop, leased=False)
    )
    await until((shared / "up").exists)
    processes.driver.stop("a", timedelta())
    seen = await processes.gone("a")
    assert await processes.lines("a") == ["signals 1 worker 0"]
    assert not (shared / "next").exists()
    assert seen.exit_code == 7 or "|" in script


async def test_a_script_with_a_trap_gets_the_signal_alone(processes):
    (shared := processes.shared).mkdir(parents=True)
    script = "sleep 300 & trap 'sleep 0.3; kill $! && echo alive; exit 0' TERM; touch up; wait"
    (shared / "wrapper").write_text(script)
    command, stop = ("/bin/sh", "-c", "true && sh wrapper; true"), Stop(grace=timedelta(minutes=5))
    processes.driver.start(
        Launch(uid="a", command=command, env={}, directory=shared, stop=stop, leased=False)
    )
    await until((shared / "up").exists)
    processes.driver.stop("a", timedelta())
    assert ((await processes.gone("a")).exit_code, await processes.lines("a")) == (0, ["alive"])
