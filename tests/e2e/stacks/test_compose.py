"""Small Compose files on a cluster: the choices, and the faults that other tools are known for."""

import json
import secrets
import subprocess
from pathlib import Path

import pytest

from tests.support.docker.containers import SERVE, fetch
from tests.support.docker.engine import containers
from tests.support.waiting import eventually


def remove(cluster, name):
    cluster.covey("delete", "stack", name, check=False)
    cluster.delete_services()
    for volume in cluster.get("/v1/volumes", namespace=name)["items"]:
        cluster.covey("delete", "volume", volume["metadata"]["name"], "-n", name)


@pytest.fixture
def name(cluster):
    yield (name := f"s{secrets.token_hex(4)}")
    remove(cluster, name)


@pytest.fixture
def apply(covey, name, busybox_image):
    def run(services, *flags, verb="apply", code=0, **top):
        usual = {
            "image": busybox_image,
            "pull_policy": "never",
            "command": "sleep 600",
            "x-covey": {"update": {"minHealthy": "0s"}},
        }
        whole = {key: {k: v for k, v in (usual | s).items() if v} for key, s in services.items()}
        Path("compose.yaml").write_text(json.dumps({"name": name, "services": whole} | top))
        result = covey(verb, "-f", "compose.yaml", *flags)
        assert result.code == code, result
        return result.out + result.err

    return run


@pytest.fixture
def sh(cluster, name):
    def run(service, script):
        return cluster.covey("exec", service, "-n", name, "--", "sh", "-c", script).stdout

    return run


def test_a_renamed_service_keeps_its_port_and_its_data(apply, sh, free_port):
    port = free_port()
    web = {"command": ["sh", "-c", SERVE(80)], "ports": [f"{port}:80"], "volumes": ["data:/data"]}
    apply({"web": web}, volumes={"data": None})
    sh("web", "echo kept > /data/file")
    assert "--prune" in apply({"site": web}, volumes={"data": None}, code=1)
    apply({"site": web}, "--prune", volumes={"data": None})
    assert eventually(lambda: fetch(port)) == "hello\n"
    assert sh("site", "cat /data/file") == "kept\n"


def test_a_choice_is_remembered_and_another_profile_is_not_pruned(apply, sh):
    Path("site").mkdir()
    Path("site/page").write_text("one")
    services = {"web": {"volumes": ["./site:/site"]}, "debug": {"profiles": ["debug"]}}
    assert "--bind site=copy" in apply(services, code=1)
    apply(services, "--bind", "./site/=copy", "--profile", "debug")
    assert apply(services, "--prune", verb="plan") == "Unchanged: secret bind-site, web.\n"
    Path("site/page").write_text("two")
    apply(services, "--prune")
    assert sh("web", "cat /site/page") == "two"
    assert sh("debug", "echo $COVEY_SERVICE") == "debug\n"


def test_variables_in_another_order_restart_nothing(apply):
    apply({"web": {"environment": ["A=1", "B=2"]}})
    assert apply({"web": {"environment": {"B": 2, "A": 1}}}, verb="plan") == "Unchanged: web.\n"


@pytest.fixture
def builder(cluster, docker_socket, name, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{docker_socket}")
    monkeypatch.setenv("DOCKER_BUILDKIT", "0")
    yield
    remove(cluster, name)
    eventually(lambda: not containers(docker_socket, f"covey.namespace={name}"))
    listed = ["docker", "images", "--format={{.Repository}}:{{.Tag}}", f"*/*/{name}-*"]
    if built := subprocess.check_output(listed, text=True).split():
        subprocess.run(["docker", "rmi", *built], check=True, capture_output=True)


def test_a_build_is_pinned_and_an_anonymous_volume_outlasts_it(
    builder, apply, sh, covey, name, busybox_image
):
    services = {"web": {"image": None, "pull_policy": None, "build": ".", "volumes": ["/state"]}}
    Path(".dockerignore").write_text("*\n")
    Path("Dockerfile").write_text(f"FROM {busybox_image}\nENV BUILD={name}-1\n")
    assert "--image web=" in apply(services, code=1)
    apply(services, "--build")
    sh("web", "echo kept > /state/file")
    assert "Unchanged: web." in apply(services, "--build", verb="plan")
    Path("Dockerfile").write_text(f"FROM {busybox_image}\nENV BUILD={name}-2\n")
    apply(services, "--build")
    assert sh("web", "echo $BUILD; cat /state/file") == f"{name}-2\nkept\n"
    assert covey("delete", "-f", "compose.yaml").code == 0


def test_a_check_by_its_own_name_a_shared_network_and_volumes_from(apply, sh):
    web = {
        "command": ["sh", "-c", SERVE(80)],
        "healthcheck": {"test": "wget -qO- http://web:80/", "interval": "1s"},
        "volumes": ["data:/data"],
    }
    beside = {
        "command": ["sh", "-c", "until wget -qO /data/got 127.0.0.1; do sleep 1; done; sleep 600"],
        "network_mode": "service:web",
        "volumes_from": ["web"],
        "x-covey": None,
    }
    apply({"web": web, "beside": beside}, volumes={"data": None})
    eventually(lambda: sh("web", "cat /data/got || true") == "hello\n")
