"""A real `covey agent` at the far end of a link that can be cut."""

import os
import signal
import subprocess
from contextlib import suppress
from urllib.parse import urlsplit

from covey.agent.drivers.docker.shutdown import remove_containers
from covey.agent.drivers.process.runner.control import runner_pid, stop_runner
from tests.support.cluster.dev import clean_environment
from tests.support.cluster.warm import COVEY
from tests.support.partition.network import Link
from tests.support.waiting import eventually


class RemoteNode:
    def __init__(self, cluster, name):
        self.name = name
        self._cluster = cluster
        self._directory = cluster.directory / "remote" / name
        self._nats = urlsplit(cluster.info["agentNats"])
        self._agent = None
        self.link = Link((self._nats.hostname, self._nats.port))

    def start_agent(self):
        nats, (host, port) = self._nats, self.link.address
        env = clean_environment() | {
            "COVEY_NATS_URL": f"nats://{nats.username}:{nats.password}@{host}:{port}",
            "COVEY_JOIN_TOKEN": self._cluster.get("/v1/join-token")["token"],
        }
        command = [*COVEY, "agent", "--name", self.name, "--dir", str(self._directory)]
        command += ["--allow", "all"]
        # Among the cluster's logs, it is shown when a test fails.
        with (self._cluster.directory / "logs" / f"{self.name}.log").open("ab") as log:
            self._agent = self.link.far.call(
                subprocess.Popen, command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def state(self):
        """As the cluster sees it; None if it has no such node."""
        states = {n["metadata"]["name"]: n["status"]["state"] for n in self._cluster.nodes()}
        return states.get(self.name)

    def wait_until(self, state):
        eventually(lambda: self.state == state, timeout=60)

    def freeze_agent(self):
        self._agent.send_signal(signal.SIGSTOP)

    def kill_agent(self):
        self._agent.kill()
        self._agent.wait()

    def freeze_runner(self):
        os.kill(runner_pid(self._directory), signal.SIGSTOP)

    def kill_runner(self):
        os.kill(runner_pid(self._directory), signal.SIGKILL)

    def recover(self):
        """Undo every fault."""
        self.link.mend()
        if runner := runner_pid(self._directory):
            with suppress(ProcessLookupError):
                os.kill(runner, signal.SIGCONT)
        if self._agent.poll() is None:
            self._agent.send_signal(signal.SIGCONT)
        else:
            self.start_agent()

    def close(self):
        try:
            if self._agent:
                self.kill_agent()
            stop_runner(self._directory)
            remove_containers(self._directory, lambda: True)
        finally:
            self.link.close()
