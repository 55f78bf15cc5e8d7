"""The watchdog that Compose and the chart run beside the agent's container."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.docker.containers import leave_lease
from tests.support.docker.engine import engine_client
from tests.support.waiting import eventually


@pytest.fixture
def start_watchdog(tmp_path, docker_socket):
    with ExitStack() as stack:

        def start():
            module = "covey.agent.standing_watchdog"
            process = subprocess.Popen([sys.executable, "-m", module, tmp_path, docker_socket])
            stack.callback(process.wait)
            stack.callback(process.kill)
            eventually(lambda: f" READ {process.pid} " in Path("/proc/locks").read_text(), 60)
            return process

        yield start


@pytest.fixture
def engine(docker_socket):
    with engine_client(docker_socket) as client:
        yield client


@pytest.fixture
def container(engine, busybox_image):
    spec = {"Image": busybox_image, "Cmd": ["sleep", "600"], "HostConfig": {"NetworkMode": "none"}}
    made = engine.post("/containers/create", json=spec).json()["Id"]
    engine.post(f"/containers/{made}/start").raise_for_status()
    yield made
    engine.delete(f"/containers/{made}", params={"force": 1})


def test_it_leaves_only_to_a_successor_or_once_the_leases_are_met(
    tmp_path, start_watchdog, engine, container
):
    def running():
        return engine.get(f"/containers/{container}/json").json()["State"]["Running"]

    leave_lease(tmp_path, container, 600)
    old = start_watchdog()
    old.terminate()
    new = start_watchdog()
    assert old.wait(60) == 0
    assert running()

    leave_lease(tmp_path, container, 1)
    new.terminate()
    assert new.wait(60) == 0
    eventually(lambda: not running())
