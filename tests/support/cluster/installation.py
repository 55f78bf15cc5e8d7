"""Servers that run on the files of `covey init`."""

import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from covey.agent.drivers.process.runner.control import stop_runner
from covey.cli.commands.init import init
from covey.cli.dev.servers import NATS, REDIS, find_programs
from covey.cli.install.directory import load_state
from tests.support.cluster import warm
from tests.support.cluster.dev import clean_environment
from tests.support.paths import ROOT
from tests.support.waiting import eventually

_UNITS = ROOT / "deploy/systemd"


class Installation:
    def __init__(self, root: Path, free_port, region="local"):
        self.root = root
        self.ports = {server: free_port() for server in ("redis", "nats", "api")}
        hosts = {f"{server}_host": f"127.0.0.1:{port}" for server, port in self.ports.items()}
        init(root, region=region, **hosts)
        self.ca = root / "ca/ca.crt"

    def nats_url(self, user):
        password = load_state(self.root).credentials[user]
        return f"tls://{user}:{password}@127.0.0.1:{self.ports['nats']}"

    @contextmanager
    def serving(self, server):
        [program] = find_programs({"redis": REDIS, "nats": NATS}[server])
        flag = ["--config"] if server == "nats" else []
        data = self.root.with_name(f"{self.root.name}-{server}")
        data.mkdir(exist_ok=True)
        command = [program, *flag, self.root / server / f"{server}.conf"]
        with (data / "log").open("ab") as log:
            process = subprocess.Popen(command, cwd=data, stdout=log, stderr=log)
        try:
            eventually(lambda: process.poll() is not None or listens(self.ports[server]))
            assert process.poll() is None, (data / "log").read_text()
            yield process
        finally:
            process.kill()
            process.wait()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def install(tmp_path, free_port):
    """Runs `covey init` for a region, and starts the named servers."""
    with ExitStack() as servers:

        def make(*names, region="local"):
            installation = Installation(tmp_path / region, free_port, region)
            for name in names:
                servers.enter_context(installation.serving(name))
            return installation

        yield make


class Shell:
    """Runs `covey` commands, in a home of its own."""

    def __init__(self, home):
        self.home, self.started = home, []
        self.agent_dir = home / "agent"
        self.agent_dirs = {self.agent_dir}

    def _environment(self, settings):
        given = {f"COVEY_{name.upper()}": str(value) for name, value in settings.items()}
        homes = {"XDG_CONFIG_HOME": str(self.home), "XDG_STATE_HOME": str(self.home)}
        return clean_environment() | homes | given

    def attempt(self, *arguments, input="", **settings):
        options = {"env": self._environment(settings), "input": input, "timeout": 120}
        if warm.WANTED:
            return warm.run([*map(str, arguments)], **options)
        return subprocess.run([*warm.COVEY, *arguments], capture_output=True, text=True, **options)

    def run(self, *arguments, **options):
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def start(self, *arguments, **settings):
        self.agent_dirs.add(settings.get("agent_dir", self.agent_dir))
        log = self.home / f"{len(self.started)}-{arguments[0]}.log"
        with log.open("wb") as output, open(os.devnull) as nothing:
            streams = {"stdin": nothing, "stdout": output, "stderr": output}
            options = streams | {"env": self._environment(settings)}
            if warm.WANTED:
                process = warm.start(list(arguments), **options)
            else:
                process = subprocess.Popen([*warm.COVEY, *arguments], **options)
        process.log = log
        self.started.append(process)
        return process

    def start_control_plane(self, site):
        """With the commands and settings of the systemd units."""
        for name in ("controllers", "api"):
            unit = (_UNITS / f"covey-{name}.service").read_text()
            command = re.search(r"^ExecStart=\S+/covey (.+)", unit, re.M)[1]
            file = re.search(r"COVEY_ENV_FILE=/etc/covey/(.+)", unit)[1]
            self.start(*command.split(), env_file=site.root / file)
        eventually(lambda: listens(site.ports["api"]), timeout=90)


@pytest.fixture
def shell(tmp_path, install):
    shell = Shell(tmp_path)
    yield shell
    for process in shell.started:
        process.send_signal(signal.SIGKILL)
        process.wait()
        print(process.log.name, process.log.read_text()[-3000:])
    # A runner outlives its agent, even one that was refused.
    for directory in shell.agent_dirs:
        stop_runner(directory)
