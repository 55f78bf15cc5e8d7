import os
import signal
import subprocess
import sys
from contextlib import contextmanager

from covey.agent.drivers.process.runner.control import runner_pid
from tests.support.agent.node import alive
from tests.support.paths import ROOT
from tests.support.waiting import eventually

POLITE = "trap 'echo > bye; exit 5' USR1; echo $$ > pid; while :; do sleep 0.02; done 2>/dev/null"
POLITE_STOP = {"stop": {"signal": "SIGUSR1", "grace": "1m"}}


@contextmanager
def agent_to_kill(node, *arguments):
    command = [
        sys.executable,
        "-m",
        "tests.support.agent.host",
        node.directory,
        *map(str, arguments),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as agent:
        try:
            assert agent.stdout.readline() == "open\n"
            yield agent
        finally:
            agent.kill()


def kill_runner(node):
    pid = runner_pid(node.directory)
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not alive(pid))
    return pid
