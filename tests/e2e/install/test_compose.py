"""The whole stack, on stand-ins for the official images. One test, since a start is costly."""

import json
import os
import re
import secrets
import signal
import ssl
import time
from contextlib import closing

import httpx2
import pytest

from covey.agent.drivers.docker.files import OWNER_LABEL, DockerFiles
from covey.controllers.registry import CONTROLLER_NAMES
from tests.support.docker.compose import TIMEOUT, compose, find_compose
from tests.support.docker.containers import leave_lease
from tests.support.docker.engine import containers, engine_client
from tests.support.paths import ROOT
from tests.support.waiting import eventually

pytestmark = [pytest.mark.xdist_group("images"), pytest.mark.timeout(900)]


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

    return eventually(attempt, TIMEOUT)


class Stack:
    """docker-compose.yml as a project of the test's own."""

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


WEB = "/v1/namespaces/default/services/web"


@pytest.fixture
def stack(images, busybox_image, docker_socket, tmp_path, free_port):
    find_compose()
    if os.geteuid():
        pytest.skip("needs root, to kill a container's process and read the agent's directory")
    with closing(Stack(images, docker_socket, tmp_path / "agent", free_port)) as stack:
        yield stack
        print(stack.describe())  # Shown if the test has failed.


def manifest(image):
    serve = "hostname > /tmp/index.html; exec httpd -f -h /tmp -p 8080"
    task = {
        "image": image,
        "pull": "never",
        "user": "app",
        "command": ["sh", "-c", f"touch /covey/task/mine || exit; {serve}"],
        "ports": {"http": {"container": 8080}},
        "check": {"http": "/", "interval": "2s", "timeout": "30s", "failures": 100},
    }
    head = {"apiVersion": "covey/v1", "kind": "Service", "metadata": {"name": "web"}}
    return json.dumps(head | {"spec": {"task": task}})


def apply(stack, text):
    """The command gives up on an API that is slow to answer, and is safe to repeat."""
    command = ("covey", "apply", "--detach", "-f", "-")
    for _ in range(3):
        try:
            return stack.run(*command, input=text)
        except AssertionError as failure:
            print(failure)
    return stack.run(*command, input=text)


def running(stack):
    return {found["Id"] for found in stack.task_containers() if found["State"] == "running"}


def get(api, path):
    return api.get(path).raise_for_status().json()


def ready_tasks(api, count):
    """The port of each by its uid, once there are that many."""

    def ports():
        tasks = [task for task in get(api, "/v1/tasks")["items"] if task["status"].get("ready")]
        found = {task["metadata"]["uid"]: task["placement"]["ports"]["http"] for task in tasks}
        return found if len(found) == count else None

    return soon(ports)


def page(port):
    return httpx2.get(f"http://127.0.0.1:{port}", timeout=60, trust_env=False).text


def scale(api, replicas):
    soon(lambda: api.put(f"{WEB}/scale", json={"replicas": replicas}).raise_for_status())


def identity(api):
    metadata = soon(lambda: get(api, WEB))["metadata"]
    return metadata["uid"], metadata["generation"]


def prometheus_token(stack):
    return stack.compose("exec", "-T", "prometheus", "cat", "/etc/covey/prometheus/token").strip()


def check_monitoring(stack):
    def values(query):
        return stack.prometheus("query", query=query)["result"]

    soon(lambda: len(values('up{region="lab"} == 1')) == len(CONTROLLER_NAMES) + 1)
    soon(lambda: values('covey_service_replicas_ready{region="lab", service="web"} == 1'))
    loaded = {rule["name"] for g in stack.prometheus("rules")["groups"] for rule in g["rules"]}
    shipped = re.findall(r"- alert: (\w+)", (ROOT / "charts/covey/files/alerts.yml").read_text())
    assert shipped
    assert loaded >= set(shipped)


def test_a_service_outlives_a_killed_controller_and_the_stack(stack, busybox_image):
    stack.up("--wait")
    link, authority = stack.run("show", "link").strip(), stack.run("show", "ca")
    address, _, token = link.partition("/#token=")
    assert address == f"https://127.0.0.1:{stack.ports['api']}"

    with stack.client(token, authority) as api:
        apply(stack, manifest(busybox_image))
        first = ready_tasks(api, 1)
        [port], [container] = first.values(), running(stack)
        greeting = page(port)
        assert greeting.strip()
        assert {port["IP"] for port in stack.task_containers()[0]["Ports"]} == {"127.0.0.1"}

        check_monitoring(stack)
        reader = prometheus_token(stack)
        with stack.client(reader, authority) as viewer:
            soon(lambda: viewer.delete(WEB).status_code == 403)

        # `docker kill` would count as an operator's stop, which no restart policy undoes.
        os.kill(stack.inspect("scheduler")["State"]["Pid"], signal.SIGKILL)
        soon(lambda: stack.inspect("scheduler")["RestartCount"])
        scale(api, 2)
        both = ready_tasks(api, 2)
        assert both.items() > first.items()
        before = identity(api)

        stack.compose("down")
        assert page(port) == greeting

        stack.up()
        assert identity(api) == before
        # A new task shows that the agent is back, and has been told what to keep.
        scale(api, 3)
        assert ready_tasks(api, 3).items() > both.items()
        assert len(running(stack)) == 3
        assert container in running(stack)
        assert page(port) == greeting
        assert prometheus_token(stack) == reader

    stack.compose("stop", "agent")
    leave_lease(stack.agent_directory, container, 0)
    soon(lambda: container not in running(stack))
    assert len(running(stack)) == 2
