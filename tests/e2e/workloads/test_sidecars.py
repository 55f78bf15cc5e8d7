"""A container service's life on a real cluster, judged by what its published ports answer."""

from datetime import datetime

import httpx2
import pytest

from tests.support.docker.engine import containers, engine_client
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(360)

_SERVE = "echo $WORD > /tmp/index.html; exec httpd -f -h /tmp -p {{.Ports.http}}"


def deploy(cluster, image, word, *, order="stop-first", script=_SERVE, **task):
    cluster.apply(
        "box",
        task={
            "image": image,
            "command": ["sh", "-c", script],
            "env": {"WORD": word},
            "ports": {"http": {"container": 80}},
            "check": {"http": "/", "interval": "500ms", "timeout": "10s"},
            "stop": {"signal": "SIGKILL"},
            **task,
        },
        endpoints={"box": {"port": "http"}},
        restart={"delay": "100ms"},
        update={"order": order, "minHealthy": "0s"},
    )


def answers(cluster):
    """What each of the endpoint's addresses says."""
    endpoints = cluster.get("/v1/endpoints", service="box")["items"]
    urls = [f"http://{a['host']}:{a['port']}" for each in endpoints for a in each["addresses"]]
    try:
        return [httpx2.get(url, trust_env=False).text.strip() for url in urls]
    except httpx2.TransportError:
        return None


def settled_on(cluster, word):
    def settled():
        states = [
            d["status"]["state"] for d in cluster.get("/v1/deployments", service="box")["items"]
        ]
        return {"pending", "running"}.isdisjoint(states) and answers(cluster) == [word]

    eventually(settled, timeout=90)
    eventually(lambda: len(cluster.wait_healthy("box")) == 1)
    return cluster.running("box")[0]


def _path(task):
    return f"/v1/namespaces/default/tasks/{task['metadata']['name']}"


def own_containers(socket, image):
    return containers(socket, f"covey-test={image.rpartition(':')[2]}")


def test_updates_roll_in_either_order_and_a_bad_one_is_rolled_back(cluster, busybox_image):
    deploy(cluster, busybox_image, "one")
    settled_on(cluster, "one")
    deploy(cluster, busybox_image, "two")
    old = settled_on(cluster, "two")
    deploy(cluster, busybox_image, "three", order="start-first")
    new = settled_on(cluster, "three")
    eventually(lambda: cluster.get(_path(old))["status"].get("finishedAt"))
    ended = cluster.get(_path(old))["status"]["finishedAt"]
    assert datetime.fromisoformat(new["status"]["startedAt"]) < datetime.fromisoformat(ended)

    deploy(cluster, busybox_image, "four", script="echo broken >&2; exit 7")

    def rolled_back():
        deployments = cluster.get("/v1/deployments", service="box")["items"]
        return [each["status"] for each in deployments if each["status"].get("rolledBackBy")]

    [failed] = eventually(rolled_back, timeout=90)
    assert "exited with code 7" in failed["reason"]
    page = cluster.get(f"/v1/namespaces/default/tasks/{failed['failedTask']}/logs")
    assert [line["text"] for line in page["lines"]] == ["broken"]
    settled_on(cluster, "three")


def test_containers_are_adopted_healed_and_removed(cluster, busybox_image, docker_socket):
    def tails():
        found = own_containers(docker_socket, busybox_image)
        return [each["Id"] for each in found if each["Command"] == "sleep 301"]

    others = {each["Id"] for each in own_containers(docker_socket, busybox_image)}
    sidecars = {"tail": {"image": busybox_image, "command": ["sleep", "301"]}}
    deploy(cluster, busybox_image, "one", sidecars=sidecars)
    first = settled_on(cluster, "one")
    [tail] = tails()

    cluster.restart(f"agent/{first['placement']['node']}")
    logs = f"{_path(first)}/logs"
    eventually(lambda: cluster.http.get(logs, params={"sidecar": "tail"}).is_success, timeout=90)
    assert settled_on(cluster, "one")["status"]["pid"] == first["status"]["pid"]
    assert tails() == [tail]

    with engine_client(docker_socket) as engine:
        engine.post(f"/containers/{tail}/kill").raise_for_status()
    task = _path(first)
    eventually(lambda: cluster.get(task)["status"]["state"] == "failed", timeout=60)
    assert cluster.get(task)["status"]["reason"].startswith("sidecar tail: ")
    assert settled_on(cluster, "one")["spec"]["epoch"] > first["spec"]["epoch"]

    cluster.delete_services()
    eventually(lambda: {c["Id"] for c in own_containers(docker_socket, busybox_image)} <= others)
