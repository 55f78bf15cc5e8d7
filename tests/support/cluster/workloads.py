"""Small tasks to run on a real cluster, and ways to see what became of them."""

import json
import subprocess

import psutil
import pytest

from covey.client import Client
from tests.support.cluster.dev import clean_environment
from tests.support.cluster.warm import COVEY

SLEEP = {"command": ["sleep", "600"]}
QUICK = {"minHealthy": "0s"}


def shell(script, **task):
    return {"command": ["sh", "-c", script], **task}


def on(node):
    return {"constraints": [f"node.name == {node}"]}


def state(task):
    return task["status"]["state"]


def node_of(task):
    return task["placement"]["node"]


def in_state(cluster, name, wanted):
    return [task for task in cluster.tasks(name) if state(task) == wanted]


def processes(tasks):
    """Task names to their processes, which compare by pid and start time."""
    return {task["metadata"]["name"]: psutil.Process(task["status"]["pid"]) for task in tasks}


def node_states(cluster):
    return {node["metadata"]["name"]: node["status"]["state"] for node in cluster.nodes()}


@pytest.fixture
def spawn(tmp_path):
    """Starts a further Covey process against a cluster's servers."""
    started = []

    def spawn(cluster, *args, program=COVEY, **settings):
        env = clean_environment() | cluster.env
        env |= {"COVEY_REDIS_URL": cluster.info["redis"], "COVEY_NATS_URL": control_url(cluster)}
        env |= {f"COVEY_{name.upper()}": str(value) for name, value in settings.items()}
        log = tmp_path / f"spawned-{len(started)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen([*program, *args], env=env, stdout=output, stderr=output)
        process.log = log
        started.append(process)
        return process

    yield spawn
    for process in started:
        process.kill()
        process.wait()


def control_url(cluster):
    wiring = json.loads(next(cluster.directory.glob("**/wiring.json")).read_text())
    return f"nats://control:{wiring['control_password']}@127.0.0.1:{wiring['nats_port']}"


@pytest.fixture(params=["process", "docker"])
def program(request):
    """Makes the part of a manifest that runs a shell script, with each driver in turn."""
    image = request.param == "docker" and request.getfixturevalue("busybox_image")

    def make(script="exec sleep 600", **fields):
        return {"command": ["sh", "-c", script]} | ({"image": image} if image else {}) | fields

    return make


@pytest.fixture
async def client(cluster):
    async with Client(cluster.url, cluster.token, timeout=90) as connected:
        yield connected


def deploy(cluster, task, name="web", **spec):
    """Returns the name of its first running task."""
    cluster.apply(name, task=task, update={"minHealthy": "0s"}, **spec)
    return cluster.wait_healthy(name)[0]["metadata"]["name"]
