"""Which ports are on the nodes, and what an outside client gets there."""

import json

import pytest

from tests.support.network.machine import OUTSIDE
from tests.support.network.traffic import REFUSED, Flow, ask, attempt, reach, resolve, servers
from tests.support.network.world import address_of, uids
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("network-ports")


def http(**more):
    return {"ports": {"http": {"container": 80, **more}}}


def test_a_published_port_is_on_every_node_and_keeps_the_clients_address(world):
    ports = {name: {"container": 80, "publish": 8080, "protocol": name} for name in ("tcp", "udp")}
    world.deploy("web", "node-2", task={"ports": ports})
    client = world.client("client", "node-1")
    for node in world.node.values():
        assert reach(world.outside, node.address, 8080)[:2] == ("web-1", OUTSIDE)
    for node in world.node.values():
        with Flow(world.outside, node.address, 8080, udp=True) as flow:
            assert flow.ask()[:2] == ("web-1", OUTSIDE)
        with Flow(world.outside, node.address, 8080) as flow:
            assert flow.ask("x" * 1400).text  # A full-size packet fits the tunnel.
        for place in (*world.node.values(), client, world.container(*world.running("web"))):
            assert ask(place, node.address, 8080).server == "web-1"


def test_a_node_with_no_replica_balances_over_the_others(world):
    world.deploy("web", "!node-1", replicas=2, task=http(publish=8080))
    address = world.node["node-1"].address
    eventually(lambda: servers(world.outside, address, 8080) == {"web-1", "web-2"})


def test_publish_changes_in_place(world):
    address = world.node["node-1"].address
    tasks = world.deploy("web", "node-2", task=http())
    assert attempt(world.outside, address, 8080) == REFUSED
    world.deploy("web", "node-2", task=http(publish=8080))
    reach(world.outside, address, 8080)
    world.deploy("web", "node-2", task=http(publish=8081))
    reach(world.outside, address, 8081)
    assert attempt(world.outside, address, 8080) == REFUSED
    world.deploy("web", "node-2", task=http())
    eventually(lambda: attempt(world.outside, address, 8081) == REFUSED)
    assert uids(world.tasks("web")) == uids(tasks)


def test_a_published_port_is_unique(world):
    world.deploy("web", task=http(publish=8080))
    spec = {"task": {"image": "glibc", **http(publish=8080)}}
    other = {"apiVersion": "covey/v1", "kind": "Service", "metadata": {"name": "b"}, "spec": spec}
    done = world.covey("apply", "-n", "other", "-f", "-", input=json.dumps(other), check=False)
    assert done.returncode != 0
    assert "8080" in done.stderr and "web" in done.stderr


def test_a_port_is_private_until_an_endpoint_names_it(world):
    node = world.node["node-2"]
    [task] = world.deploy("db", "node-2", task=http())
    client = world.client("client", "node-1")
    reach(client, "db")
    reserved = task["placement"]["ports"]["http"]
    assert attempt(world.outside, node.address, reserved) == REFUSED
    assert attempt(world.outside, node.address, 80) == REFUSED

    world.deploy("db", "node-2", task=http(), endpoints={"http": {"port": "http"}})
    eventually(lambda: f"{node.address}:{reserved}" in world.covey("get", "endpoints").stdout)
    assert reach(world.outside, node.address, reserved)[:2] == ("db-1", OUTSIDE)
    world.deploy("db", "node-2", task=http())
    eventually(lambda: attempt(world.outside, node.address, reserved) == REFUSED)
    assert uids(world.tasks("db")) == uids([task])


def test_a_route_to_a_node_does_not_open_its_private_ports(world):
    node, neighbour = world.node["node-2"], world.control
    [task] = world.deploy("db", "node-2", task={"command": "peer serve 80 81", **http(host=8080)})
    [stable] = eventually(lambda: resolve(world.container(task), "db"))
    reach(neighbour, node.address, 8080)
    for address in (address_of(task), stable):
        neighbour.run("ip", "route", "add", address, "via", node.address)
        with Flow(neighbour, address, 81, udp=True) as flow:
            assert flow.server(timeout=1) is None
        assert attempt(neighbour, address, 81).startswith("error")
        neighbour.run("ip", "route", "delete", address)


def test_a_host_port_is_on_its_own_node_only(world):
    world.deploy("web", "node-2", task=http(host=8080))
    home, other = world.node["node-2"], world.node["node-1"]
    assert reach(world.outside, home.address, 8080)[:2] == ("web-1", OUTSIDE)
    assert ask(home, home.address, 8080).server == "web-1"
    assert attempt(world.outside, other.address, 8080) == REFUSED


HOST_TASKS = {"process": {"image": None}, "container": {"network": {"mode": "host"}}}


@pytest.mark.parametrize("kind", HOST_TASKS)
def test_a_task_on_the_hosts_network_uses_names_and_is_reached_by_name(world, kind):
    world.deploy("db", "node-1")
    client = world.client("client", "node-3")
    report = "until peer ask db 80; do sleep 0.1; done; exec peer serve 9000 9001"
    ports = {"http": {"host": 9000, "publish": 8080}}
    task = HOST_TASKS[kind] | {"command": report, "ports": ports, "check": {"tcp": True}}
    if kind == "process":
        task["env"] = {"PATH": world.outside.env["PATH"]}
    world.deploy("legacy", "node-2", task=task)
    eventually(lambda: "db-1 " in world.covey("logs", "legacy").stdout)

    near = world.client("near", "node-2")
    for place in (client, near):
        reach(place, "legacy", 9000)
        reach(place, "legacy", 8080)
        assert attempt(place, "legacy", 9001) == REFUSED  # It is not declared.
    for node in world.node.values():
        assert reach(world.outside, node.address, 8080).client == OUTSIDE
