"""A real supervisor and runner in a temporary directory, driven as a session would drive them."""

import asyncio
import os
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager

import psutil
import pytest

from covey.agent.drivers.docker.shutdown import remove_containers
from covey.agent.drivers.process.runner.control import runner_pid, stop_runner
from covey.agent.drivers.shared.leases import lease_clock
from covey.agent.tasks.supervisor import Supervisor
from covey.common.background import cancel
from covey.schemas.base import adapter
from covey.schemas.manifest.models.service import ServiceSpec
from covey.schemas.protocol import Assignment
from tests.support.agent.logs import read_page
from tests.support.paths import ROOT
from tests.support.waiting import eventually, until

FOREVER = "exec sleep 300"
UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"


def sh(script):
    return ["sh", "-c", script]


def python(script):
    return [sys.executable, "-IS", "-c", script]


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Node:
    def __init__(self, directory):
        self.options = {}
        self.directory = directory
        self.history = defaultdict(list)
        self.supervisor = None
        self._running = None

    async def start(self):
        self.supervisor = Supervisor(
            self.directory,
            node="node-1",
            address="127.0.0.1",
            region="east",
            report=lambda report: self.history[report.uid].append(report),
            **self.options,
        )
        await self.supervisor.open()
        self._running = asyncio.create_task(self.supervisor.run())

    async def stop(self):
        if self._running:
            await asyncio.sleep(0)
            if self._running.done():
                self._running.result()
            await cancel(self._running)
            self._running = None

    async def restart(self):
        await self.stop()
        await self.start()

    def assign(
        self, uid, command, *, task=None, fence=None, restart="always", secrets=None, **fields
    ):
        template = {"command": command, **(task or {})}
        disconnect = {"policy": "fence", "after": f"{fence}s"} if fence else {}
        written = {"task": template, "disconnect": disconnect, "restart": {"when": restart}}
        spec = adapter(ServiceSpec).validate_python(written)
        usual = {"name": f"web.{uid}", "namespace": "default", "service": "web", "slot": 1}
        usual |= {"epoch": 7, "version": 1, "spec_key": "key", "run": True}
        self.supervisor.assign(Assignment(uid=uid, **usual | fields), spec, secrets)

    def renew(self, ago=0):
        sent_at = lease_clock() - ago
        self.supervisor.renew(sent_at)
        return sent_at

    def report(self, uid):
        return next((report for report in self.supervisor.reports() if report.uid == uid), None)

    async def reaches(self, uid, condition):
        return await until(lambda: (now := self.report(uid)) and condition(now) and now)

    async def running(self, uid):
        return await self.reaches(uid, lambda report: report.pid)

    async def ready(self, uid):
        return await self.reaches(uid, lambda report: report.ready)

    async def finished(self, uid):
        return await self.reaches(uid, lambda report: report.state.finished)

    def file(self, uid, name):
        return self.directory / "tasks" / uid / name

    async def written(self, uid, name, lines=1):
        """The words of a file in the task's directory, once it has that many lines."""
        path = self.file(uid, name)
        await until(lambda: path.exists() and path.read_text().count("\n") >= lines)
        return path.read_text().split()

    async def page(self, uid, **query):
        return await read_page(self.supervisor, uid, **query)

    async def log(self, uid, **query):
        page = await self.page(uid, **query)
        lines = list(page.lines)
        while page.more:
            page = await self.page(uid, cursor=page.cursor)
            lines += page.lines
        return [line.text for line in lines]


@pytest.fixture
def idle_node(tmp_path):
    # Longer than any Unix socket's address.
    node = Node(tmp_path / ("long-name-" * 12))
    yield node
    stop_runner(node.directory)
    remove_containers(node.directory, lambda: True)


@pytest.fixture
async def node(idle_node):
    await idle_node.start()
    yield idle_node
    await idle_node.stop()


POLITE = "trap 'echo > bye; exit 5' USR1; echo $$ > pid; while :; do sleep 0.02; done 2>/dev/null"
POLITE_STOP = {"stop": {"signal": "SIGUSR1", "grace": "1m"}}


@contextmanager
def agent_to_kill(node, *arguments):
    command = [
        sys.executable,
        "-m",
        "tests.support.programs.supervisor_host",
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
