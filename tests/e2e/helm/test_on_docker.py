"""The pods that the chart installs, run on Docker."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx2
import pytest

from covey.controllers.registry import CONTROLLER_NAMES
from tests.support.docker.containers import leave_lease
from tests.support.docker.engine import containers
from tests.support.helm.kubelet import Kubelet
from tests.support.helm.kubernetes import TIMEOUT, output
from tests.support.waiting import eventually

pytestmark = [pytest.mark.xdist_group("images"), pytest.mark.timeout(900)]


@pytest.fixture
def kubelet(request, docker_socket, images, busybox_image, tmp_path):
    """It ends before the images go, and so before the containers of tasks do."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to give volumes the owners that a kubelet would")
    with closing(Kubelet(docker_socket, tmp_path)) as kubelet:
        yield kubelet
        print(kubelet.logs())


def region_values(name, release, images):
    def image(reference):
        return dict(zip(("repository", "tag"), reference.rsplit(":", 1), strict=True))

    return {
        "region": name,
        "image": image(images.covey),
        "redis": {"image": image(images.redis)},
        "nats": {
            "image": image(images.nats),
            "publicUrls": [f"tls://covey-nats.{release.namespace}.svc:4222"],
        },
        "controllers": {"lease": "30s", "nodeTimeout": "10m"},
    }


def start_region(kubelet, release, controllers, forward=None):
    def start(name):
        port = forward if name == "api" else None
        return name, kubelet.start(release, f"covey-{name}", port).await_probes()

    with ThreadPoolExecutor(4) as pool:
        servers = dict(pool.map(start, ["redis", "nats"]))
        return servers | dict(pool.map(start, ["api", *controllers]))


def command_line(release, port, directory):
    """`covey`, as through a port-forward."""
    authority = directory / "covey-ca.crt"
    authority.write_text(release.objects("configmaps")["covey-trust"]["data"]["ca.crt"])
    environment = {
        "COVEY_URL": f"https://127.0.0.1:{port}",
        "COVEY_TOKEN": release.secrets()["covey-admin-token"]["admin-token"],
        "COVEY_CA_FILE": str(authority),
    }
    program = Path(sys.executable).with_name("covey")
    return lambda *arguments, stdin="": subprocess.run(
        [program, *arguments], env=environment, input=stdin, capture_output=True, text=True
    )


def page(port):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"http://127.0.0.1:{port}/", trust_env=False).text.strip()


def test_the_rendered_pods_run_a_service_join_a_region_and_recover(
    new_release, kubelet, images, busybox_image, docker_socket, free_port, tmp_path
):
    east, west = new_release(), new_release()
    api_port, web_port = free_port(), free_port()

    # West has the other choices: Redis in the clear, and passwords of its own.
    west.set_secret("own", {"nats-control-password": "12e4", "redis-password": "0-a_b.c~"})
    own = {key: {"existingSecret": "own"} for key in ("natsControlPassword", "redisPassword")}
    plain = {"redis": {"enabled": False}}
    west.apply(region_values("west", west, images) | {"tls": plain, "credentials": own})
    east.set_secret("west-admin", west.secrets()["covey-admin-token"])
    peer = {
        "name": "west",
        "url": f"https://covey-api.{west.namespace}.svc:7700",
        "ca": west.authority(),
        "token": {"existingSecret": "west-admin"},
    }
    agent = {
        "enabled": True,
        "dockerSocket": str(docker_socket),
        "directory": str(tmp_path / "agent"),
        "metricsPort": free_port(),
        "network": "engine",  # It is on this machine's network.
        "labels": {"disk": "ssd"},
        "capacity": {"cpu": 1.5, "memory": "1Gi"},
    }
    east.apply(region_values("east", east, images) | {"agent": agent, "peers": [peer]})

    pods = start_region(kubelet, east, CONTROLLER_NAMES, api_port)
    first_agent = kubelet.start(east, "covey-agent").await_probes()
    covey = command_line(east, api_port, tmp_path)

    def get(kind):
        listed = covey("get", kind, "-o", "json")
        return json.loads(listed.stdout)["items"] if listed.returncode == 0 else []

    label = f"covey-test={busybox_image.rpartition(':')[2]}"

    def running():
        return {c["Id"] for c in containers(docker_socket, label) if c["State"] == "running"}

    task = {
        "image": busybox_image,
        "user": "app",
        "command": ["sh", "-c", 'echo "$WORD" > index.html; exec httpd -f -p 8080'],
        "workingDir": "/covey/task",
        "secrets": [{"name": "word", "env": "WORD"}],
        "ports": {"http": {"container": 8080, "host": web_port}},
    }
    manifest = json.dumps(
        {
            "apiVersion": "covey/v1",
            "kind": "Service",
            "metadata": {"name": "web"},
            "spec": {"task": task},
        }
    )
    output(covey("secret", "set", "word", stdin="hello"))
    output(covey("apply", "-f", "-", stdin=manifest))
    eventually(lambda: page(web_port) == "hello", TIMEOUT)
    [node] = get("nodes")
    assert node["metadata"]["name"] == kubelet.name
    [container] = running()
    [ports] = (c["Ports"] for c in containers(docker_socket, label) if c["Id"] == container)
    assert {port["IP"] for port in ports} == {kubelet.address}

    # The agent's pod goes, and then Redis's with its volume. A backup brings the state back.
    backup = output(covey("backup", "-"))
    first_agent.delete()
    assert running() == {container}
    pods["redis"].delete()
    shutil.rmtree(kubelet.claim(east, "covey-redis"))
    kubelet.start(east, "covey-redis").await_probes()
    output(pods["api"].execute("covey", "restore", "-", stdin=backup))
    second_agent = kubelet.start(east, "covey-agent").await_probes()
    eventually(lambda: covey("exec", "web", "--", "cat", "index.html").stdout == "hello\n", TIMEOUT)
    assert running() == {container}

    start_region(kubelet, west, ["deployment-watcher", "dispatcher"])
    [job] = east.objects("jobs")
    eventually(lambda: kubelet.start(east, job).succeeds(), TIMEOUT)  # A Job is retried.
    eventually(lambda: [r["status"].get("reachable") for r in get("regions")] == [True], TIMEOUT)

    # With the agent's pod gone, the watchdog's ends a lease.
    second_agent.delete()
    leave_lease(tmp_path / "agent", container, 0)
    watchdog = kubelet.start(east, "covey-watchdog")
    eventually(lambda: not running(), TIMEOUT)
    watchdog.delete()
    kubelet.start(east, "covey-agent").await_probes()
    eventually(running, TIMEOUT)

    # The agent has what it takes to stop a task, too.
    output(covey("delete", "service", "web"))
    eventually(lambda: not running(), TIMEOUT)
