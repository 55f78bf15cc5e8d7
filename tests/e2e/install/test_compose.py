"""The whole stack, on stand-ins for the official images. One test, since a start is costly."""

import json
import os
import re
import signal
from contextlib import closing

import httpx2
import pytest

from covey.controllers.registry import CONTROLLER_NAMES
from tests.support.docker.compose import Stack, find_compose, soon
from tests.support.docker.containers import leave_lease
from tests.support.paths import ROOT

pytestmark = [pytest.mark.xdist_group("images"), pytest.mark.timeout(900)]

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
