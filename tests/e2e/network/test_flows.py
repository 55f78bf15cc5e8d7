"""Connections and UDP flows that outlast a change. Connection tracking is where these go wrong."""

import os
import re
import signal
import socket
import time

import pytest

from tests.support.network.traffic import REFUSED, Flow, attempt, reach, resolve, servers
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("network-flows")

PUBLISHED = {
    "ports": {name: {"container": 80, "publish": 8080, "protocol": name} for name in ("tcp", "udp")}
}


@pytest.fixture
def ways(world):
    """Two ways to the service `db`, which is not on node-1: by name, and by published port."""
    world.deploy("db", "!node-1", task=PUBLISHED)
    web = world.client("web", "node-1")
    reach(web, "db")
    return [(web, *resolve(web, "db"), 80), (world.outside, world.node["node-1"].address, 8080)]


def test_an_idle_connection_is_kept(world, ways):
    """TEST_IDLE_SECONDS=960 really waits, given `--timeout 0`. Only conntrack could forget it."""
    flows = [Flow(*way) for way in ways]
    assert [flow.ask().server for flow in flows] == ["db-1"] * 2
    home = world.running("db")[0]["placement"]["node"]
    for node in ("node-1", home):
        for flow in flows:
            port = flow.getsockname()[1]
            entry = world.node[node].run("conntrack", "-L", "-p", "tcp", "--sport", port)
            assert int(re.search(r"(\d+) ESTABLISHED", entry)[1]) > 24 * 3600
    time.sleep(int(os.environ.get("TEST_IDLE_SECONDS", 0)))
    for flow in flows:
        with flow:
            assert flow.ask().server == "db-1"


def test_a_steady_udp_sender_follows_a_service_to_zero_and_back(world, ways):
    first, second = flows = [Flow(*way, udp=True) for way in ways]
    with first, second:
        eventually(lambda: all(flow.server() for flow in flows))
        world.deploy("db", "!node-1", replicas=0, task=PUBLISHED, wait=False)
        eventually(lambda: {flow.server() for flow in flows} == {None})
        eventually(lambda: not world.running("db"))
        world.deploy("db", "!node-1", replicas=1, task=PUBLISHED | {"hostname": "new"}, wait=False)
        # It never pauses for long enough that a stale entry would expire.
        eventually(lambda: [flow.server() for flow in flows] == ["new"] * 2, 60)


def test_a_source_port_is_used_again_after_its_backend_died(world, ways):
    """It dies mid-handshake, which leaves entries in SYN_SENT that lead to its address."""
    home = world.node[world.running("db")[0]["placement"]["node"]]
    container = world.container(*world.running("db"))
    source_port = 4000  # The kernel gives none so low to the other connections.
    container.run("ip", "route", "flush", "dev", "eth0")  # It can no longer answer.
    for place, address, port in ways:
        with place.network(), socket.socket() as doomed:
            doomed.bind(("", source_port))
            doomed.settimeout(0.2)
            assert doomed.connect_ex((address, port)) != 0
    home.run("docker", "kill", container.id)
    for place, address, port in ways:
        reach(place, address, port, timeout=60)
        with Flow(place, address, port, source_port=source_port) as flow:
            assert flow.ask().server == "db-1"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_flows_keep_their_backend_when_agents_restart(world, ways, how):
    world.deploy("db", "!node-1", replicas=3, task=PUBLISHED)
    web = ways[0][0]
    eventually(lambda: servers(web, "db") == {"db-1", "db-2", "db-3"})
    flows = [Flow(*way, udp=udp) for way in ways for udp in (False, True) for _ in range(5)]
    before = [flow.ask().server for flow in flows]
    for node in world.node.values():
        node.stop_agent(how)
    assert [flow.ask().server for flow in flows] == before
    for node in world.node.values():
        node.start_agent()
    # A change that every node has applied shows that each new agent has written its rules.
    world.deploy("late", task={"ports": {"http": {"container": 80, "publish": 8081}}})
    for node in world.node.values():
        reach(world.outside, node.address, 8081)
    assert [flow.ask().server for flow in flows] == before
    for flow in flows:
        flow.close()


def test_a_deleted_service_is_gone(world, ways):
    world.delete("db")
    for way in ways:
        eventually(lambda way=way: attempt(*way) == REFUSED)
    eventually(lambda: not resolve(ways[0][0], "db"))
