"""docker-compose.yml as a project of a test's own."""

import json
import os
import secrets
import shutil
import ssl
import subprocess
import time

import httpx2
import pytest

from covey.agent.drivers.docker.files import OWNER_LABEL, DockerFiles
from tests.support.cluster.dev import clean_environment
from tests.support.docker.engine import containers, engine_client
from tests.support.paths import ROOT
from tests.support.waiting import eventually

PATIENCE = 300


def find_compose():
    for command in (["docker-compose"], ["docker", "compose"]):
        if shutil.which(command[0]):
            version = subprocess.run([*command, "version"], capture_output=True, text=True)
            if version.stdout.startswith("Docker Compose"):  # Version 1 spells it otherwise.
                return command
    pytest.skip("needs Docker Compose 2 or later")


def compose(*arguments, settings, input=""):
    """Only `settings` count: not the developer's variables, .env or override file."""
    files = ("--file", ROOT / "docker-compose.yml", "--env-file", os.devnull)
    done = subprocess.run(
        [*find_compose(), *files, *arguments],
        env=clean_environment() | settings,
        input=input,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, f"{arguments}:\n{done.stdout}{done.stderr}"
    return done.stdout


def soon(condition):
    """`eventually`, at a pace that leaves the CPU to the stack, while servers come and go."""

    def attempt():
        try:
            result = condition()
        except httpx2.HTTPError as error:
            print(error)
            result = None
        if not result:
            time.sleep(0.5)
        return result

    return eventually(attempt, PATIENCE)


class Stack:
    def __init__(self, images, socket, agent_directory, free_port):
        self.socket, self.agent_directory = socket, agent_directory
        self.project = f"covey-test-{secrets.token_hex(4)}"
        self.ports = {name: free_port() for name in ("api", "nats", "agent", "prometheus")}
        self.settings = {
            "COMPOSE_PROJECT_NAME": self.project,
            "DOCKER_HOST": f"unix://{socket}",
            "COVEY_DOCKER_SOCKET": str(socket),
            "COVEY_AGENT_DIR": str(agent_directory),
            "COVEY_REGION": "lab",
            "COVEY_NODE_NAME": "here",
            "COVEY_NODE_TIMEOUT": "10m",  # A slow machine is not a lost node.
            "COVEY_IMAGE": images.covey,
            "COVEY_REDIS_IMAGE": images.redis,
            "COVEY_NATS_IMAGE": images.nats,
            "COVEY_PROMETHEUS_IMAGE": images.prometheus,
            **{f"COVEY_{name.upper()}_PORT": str(port) for name, port in self.ports.items()},
        }

    def compose(self, *arguments, input=""):
        return compose(*arguments, settings=self.settings, input=input)

    def up(self, *flags):
        self.compose("up", "--detach", "--no-build", "--pull=never", *flags)

    def run(self, service, *arguments, input=""):
        return self.compose("run", "--rm", "-T", service, *arguments, input=input)

    def client(self, token, authority):
        return httpx2.Client(
            base_url=f"https://127.0.0.1:{self.ports['api']}",
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cadata=authority),
            timeout=60,
            trust_env=False,
        )

    def prometheus(self, path, **query):
        url = f"http://127.0.0.1:{self.ports['prometheus']}/api/v1/{path}"
        answer = httpx2.get(url, params=query, timeout=60, trust_env=False)
        return answer.raise_for_status().json()["data"]

    def inspect(self, service):
        labels = {"project": self.project, "service": service}
        [found] = containers(
            self.socket, *(f"com.docker.compose.{key}={value}" for key, value in labels.items())
        )
        with engine_client(self.socket) as engine:
            return engine.get(f"/containers/{found['Id']}/json").json()

    def task_containers(self):
        try:
            owner = DockerFiles(self.agent_directory).owner()
        except FileNotFoundError:
            return []
        return containers(self.socket, f"{OWNER_LABEL}={owner}")

    def describe(self):
        states = map(json.loads, self.compose("ps", "--all", "--format=json").splitlines())
        lines = [f"{state['Service']}: {state['Status']}" for state in states]
        return "\n".join([*lines, self.compose("logs", "--tail=15")])

    def close(self):
        try:
            self.compose("--profile=*", "down", "--volumes", "--remove-orphans", "--timeout=0")
        finally:
            with engine_client(self.socket) as engine:
                for container in self.task_containers():
                    engine.delete(f"/containers/{container['Id']}", params={"force": 1, "v": 1})
