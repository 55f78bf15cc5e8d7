"""The Docker driver's containers: finding them, and making them as an earlier agent did."""

from contextlib import contextmanager, suppress

import httpx2
import pytest

from covey.agent.drivers.docker.fence.enforcer import Deadline
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.drivers.shared.leases import lease_clock, write_lease_file
from covey.agent.drivers.shared.system import process_table
from tests.support.agent.driver import opened
from tests.support.docker.engine import containers, engine_client

SERVE = "echo hello > /tmp/index.html; exec httpd -f -h /tmp -p {}".format


def containers_of(rig):
    return containers(rig.socket, f"covey.agent={DockerFiles(rig.directory).owner()}")


def fetch(port):
    with suppress(httpx2.HTTPError):
        return httpx2.get(f"http://127.0.0.1:{port}", trust_env=False).text


@pytest.fixture
async def rig(tmp_path, docker_socket, busybox_image):
    async with opened(tmp_path / "agent", docker_socket, busybox_image) as rig:
        yield rig


@contextmanager
def earlier_container(rig, uid, image, command, binds=None):
    """It runs, and the rig adopts it when it next opens. Its anonymous volumes go afterwards."""
    labels = {"covey.agent": DockerFiles(rig.directory).owner(), "covey.uid": uid}
    mounts = [{"Type": "bind", "Source": str(at), "Target": to} for to, at in (binds or {}).items()]
    log = {"Type": "local", "Config": {"max-size": "2097152", "max-file": "5"}}
    host = {"Init": True, "NetworkMode": "host", "Mounts": mounts, "LogConfig": log}
    spec = {"Image": image, "Cmd": command, "Labels": labels, "HostConfig": host}
    with engine_client(rig.socket) as engine:
        path = "/containers/" + engine.post("/containers/create", json=spec).json()["Id"]
        volumes = [
            each["Name"] for each in engine.get(f"{path}/json").json()["Mounts"] if "Name" in each
        ]
        engine.post(f"{path}/start").raise_for_status()
        try:
            yield
        finally:
            engine.delete(path, params={"force": 1})
            for name in volumes:
                engine.delete(f"/volumes/{name}")


def leave_lease(directory, container, seconds):
    files = DockerFiles(directory)
    files.signalled.mkdir(parents=True, exist_ok=True)
    deadline = Deadline(container, "SIGTERM", 0, expires=lease_clock() + seconds)
    write_lease_file(files.deadlines, process_table().boot(), {"leased": deadline})
