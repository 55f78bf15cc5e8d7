"""Covey's own processes, each started by its command, on servers that the test provides."""

import os
from contextlib import closing

import pytest

from tests.support.cluster import warm
from tests.support.cluster.dev import Cluster, clean_environment, show_logs_on_failure
from tests.support.waiting import eventually


class ControlPlane(Cluster):
    """`settings` are COVEY_ variables, without that prefix."""

    def __init__(self, directory, port, **settings):
        super().__init__(directory)
        (directory / "logs").mkdir(parents=True)
        self._settings = settings
        self._port = port
        self._children = []

    @property
    def info(self):
        return {"api": f"http://127.0.0.1:{self._port}", "token": "token-of-the-test"}

    @property
    def cli_env(self):
        return clean_environment() | {"COVEY_URL": self.url, "COVEY_TOKEN": self.token}

    def start(self, agent_nats):
        """Returns once one node is ready and every controller has a leader."""
        self.connect()
        self._run("controller", "all", **self._settings)
        self._run("api", listen=f"127.0.0.1:{self._port}", admin_token=self.token, **self._settings)
        token = eventually(lambda: self.ask("/v1/join-token"), 120)["token"]
        agent = {"node_name": "node-1", "agent_dir": self.directory / "agent", "allow": "process"}
        agent |= {"docker_socket": "off", "node_address": "127.0.0.1"}
        self._run("agent", nats_url=agent_nats, join_token=token, **agent)
        eventually(lambda: (self.ask("/v1/nodes") or {}).get("items"), 120)
        self.wait_all_healthy()
        return self

    def wait_all_healthy(self):
        eventually(lambda: (self.ask("/v1/status") or {}).get("healthy"), 120)

    def lives(self, *services):
        """Every task that these services have had, with its state and its process."""
        return {
            task["metadata"]["name"]: (task["status"]["state"], task["status"].get("pid"))
            for task in eventually(lambda: self.ask("/v1/tasks"), 120)["items"]
            if task["spec"]["service"] in services
        }

    def close(self):
        """The runner and the tasks outlive the agent, and are found by their mark."""
        self.disconnect()
        for child in self._children:
            child.send_signal(9)
            child.wait()
        self.kill_all()

    def _run(self, *command, log=None, **settings):
        env = {f"COVEY_{name.upper()}": str(value) for name, value in settings.items()}
        env |= clean_environment() | {"PYTHON_TEST_CLUSTER": self._mark}
        path = self.directory / "logs" / f"{log or command[0]}.log"
        with path.open("ab") as output, open(os.devnull) as nothing:
            options = {"env": env, "stdin": nothing, "stdout": output, "stderr": output}
            self._children.append(warm.start(list(command), **options))
        return self._children[-1]


@pytest.fixture
def start_plane(request, stack, tmp_path_factory, free_port):
    def start(agent_nats, **settings):
        plane = ControlPlane(tmp_path_factory.mktemp("plane") / "covey", free_port(), **settings)
        show_logs_on_failure(request, plane)
        return stack.enter_context(closing(plane)).start(agent_nats)

    return start
