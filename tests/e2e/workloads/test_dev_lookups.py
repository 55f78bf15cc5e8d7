"""Shared networks, `extraHosts` and `dns` under `covey dev`."""

import pytest

from tests.support.network.first_try import check_a_stack_connects_at_its_first_try
from tests.support.network.shared import QUICK, check_a_shared_network_joins_namespaces

SERVE = "hostname > /tmp/index.html; exec httpd -f -h /tmp -p 80"
ASK = "wget -qO- http://$host"


@pytest.fixture
def task(busybox_image):
    """Its resolver is its own loopback, so that no unknown name leaves the machine."""
    resolver = {"dns": "127.0.0.1", "dnsSearch": ".", "dnsOptions": ["timeout:1", "attempts:1"]}
    return {"image": busybox_image, "command": ["sh", "-c", SERVE]} | resolver


def test_a_stack_connects_at_its_first_try(cluster, task):
    resolve = "awk -v name=$host '$2 == name {print $1}' /etc/hosts"
    check_a_stack_connects_at_its_first_try(cluster, task, SERVE, ASK, resolve)


def test_a_shared_network_joins_namespaces(cluster, task):
    check_a_shared_network_joins_namespaces(cluster, task, ASK)


@pytest.mark.parametrize("mode", ["bridge", "host"])
def test_every_container_of_a_task_has_its_hosts_and_resolver(cluster, task, mode):
    """An init step writes what it sees, since it has ended by the time that the test looks."""
    show = "cat /etc/hosts /etc/resolv.conf"
    idle = {"image": task["image"], "command": ["sleep", "600"]}
    task |= idle | {
        "extraHosts": {"db": "192.0.2.5", "six.example": "2001:db8::5", "node": "host-gateway"},
        "dnsSearch": "own.example",
        "network": {"mode": mode},
        "init": [{"command": ["sh", "-c", f"{show} > /covey/task/seen"]}],
        "sidecars": {"side": idle},
        "stop": {"grace": "0s"},
    }
    cluster.apply("db", task={"command": ["sleep", "600"]}, update=QUICK)
    cluster.apply("web", task=task, update=QUICK)
    cluster.wait_healthy("web")

    def said(script, *flags):
        return cluster.covey("exec", "web", *flags, "--", "sh", "-c", script).stdout

    route = "ip route | awk '/default/ {print $3}'"
    gateway = "127.0.0.1" if mode == "host" else said(route).strip()
    for text in (said(show), said(show, "--sidecar", "side"), said("cat /covey/task/seen")):
        lines = [line.partition("#")[0].split() for line in text.splitlines()]
        assert [line for line in lines if "db" in line] == [["192.0.2.5", "db"]]
        assert any("db.default.covey" in line for line in lines)
        assert ["2001:db8::5", "six.example"] in lines and [gateway, "node"] in lines
        assert ["search", "own.example"] in lines and "attempts:1" in text
        server = "127.0.0.1" if mode == "host" else "127.0.0.11"  # The Engine's own passes it on.
        assert [line[1] for line in lines if "nameserver" in line] == [server]
