"""`covey network check` and `covey status`, on nodes whose network is really broken."""

import json
import re
import shutil
import socket
from contextlib import contextmanager

import pytest

from tests.support.cluster.workloads import SLEEP
from tests.support.monitoring import gauge
from tests.support.network.machine import PATH
from tests.support.network.traffic import reach
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("network-check")


def findings(world):
    return world.get("/v1/network/check")["findings"]


def all_is_well(world):
    eventually(lambda: not findings(world), 60)


def alarms(world):
    return [alarm["type"] for alarm in world.get("/v1/status")["alarms"]]


def failed_check(world, *arguments):
    done = world.covey("network", "check", *arguments, check=False)
    assert done.returncode == 3, done.stdout + done.stderr
    return done.stdout


@contextmanager
def firewall(machine, family, hook, rules):
    chain = f"chain {hook} {{ type filter hook {hook} priority 0; {rules}; }}"
    machine.run("nft", "-f", "-", input=f"table {family} host {{\n{chain}\n}}")
    try:
        yield
    finally:
        machine.run("nft", "delete", "table", family, "host")


def test_a_working_network_says_so_to_a_token_for_every_namespace(world):
    all_is_well(world)
    said = world.covey("network", "check").stdout
    assert re.fullmatch(r"All is well\. 3 pairs of nodes passed .* is encrypted by .*\n", said)
    report = json.loads(world.covey("network", "check", "node-2", "-o", "json").stdout)
    assert (report["pairs"], report["encrypted"], report["findings"]) == (2, True, [])
    unknown = world.covey("network", "check", "node-9", check=False)
    assert (unknown.returncode, 'no node "node-9"' in unknown.stderr) == (1, True)
    for name, namespaces, status in (("all", [], 200), ("one", ["shop"], 403)):
        asked = {"name": name, "role": "viewer", "namespaces": namespaces}
        token = world.request("POST", "/v1/tokens", json=asked)["token"]
        answer = world.http.get("/v1/network/check", headers={"Authorization": f"Bearer {token}"})
        assert answer.status_code == status


def test_a_blocked_port_is_named_and_fails_status_until_it_is_opened(world):
    all_is_well(world)
    with firewall(world.node["node-2"], "inet", "input", "udp dport 7710 drop"):
        said = failed_check(world)
        assert "2 of 3 pairs of nodes failed" in said
        assert "UDP port 7710 is blocked into node-2 (192.0.2.12), as tested with node-1," in said
        assert [each["cause"] for each in findings(world)] == ["port-blocked"]
        expected = "Node node-2 is ready, but cannot reach node-1, node-3 over the mesh."
        eventually(lambda: expected in world.http.get("/v1/status").text, 60)
        status = world.covey("status", check=False)
        assert (status.returncode, status.stdout.count("cannot reach")) == (3, 1)
        scrape = world.http.get("/metrics").text
        assert gauge(scrape, "covey_node_unreachable_peers", node="node-2") == 2
    eventually(lambda: not alarms(world), 30)
    world.covey("status")


def test_a_small_mtu_is_measured_and_the_setting_cures_it(world):
    all_is_well(world)
    node = world.node["node-3"]
    drops = 'iifname "node-3" meta length > 1400 drop; oifname "node-3" meta length > 1400 drop'
    with firewall(world.lan.router, "bridge", "forward", drops):
        said = failed_check(world)
        assert "Small packets pass between node-3 and node-1, node-2" in said
        assert "Set COVEY_NETWORK_MTU=1400 on node-3," in said
        node.settings["network_mtu"] = 1400
        node.restart_agent()
        all_is_well(world)


def test_a_host_firewall_is_named_with_a_rule_that_cures_it(world):
    all_is_well(world)
    one, two = world.node["node-1"], world.node["node-2"]
    places = {"web": "node-1", "client": "node-2"}
    for name, place in places.items():
        placement = {"constraints": [f"node.name == {place}"]}
        world.apply(name, task={"image": "musl"}, placement=placement, update={"minHealthy": "0s"})
    world.wait_healthy("web")
    client = world.container(world.wait_healthy("client")[0])
    reach(client, "web")
    stateful = "policy drop; ct state established,related accept"
    open_ports = f"{stateful}; iif lo accept; udp dport 7710 accept"
    for node, hook, rules in ((one, "forward", stateful), (two, "input", open_ports)):
        with firewall(node, "inet", hook, rules):
            assert client.attempt("timeout", "1", "peer", "ask", "web", "80").returncode
            said = failed_check(world)
            assert f"Node {node.name}: The nftables chain `inet host {hook}` drops" in said
            node.sh(re.search("Run `(nft .*?)`", said)[1])
            client.run("peer", "ask", "web", "80")
            assert findings(world) == []


def test_a_stuck_dnsmasq_and_a_stuck_agent_are_named(world):
    all_is_well(world)
    agent = world.node["node-2"].daemon("agent")
    agent.suspend()
    try:
        # Its own agent replaces it, but only after more than the check waits for an answer.
        world.node["node-1"].sh("kill -STOP $(busybox pidof dnsmasq)")
        report = world.get("/v1/network/check")
    finally:
        agent.resume()
    said = "\n".join(each["message"] for each in report["findings"])
    assert "Node node-1: dnsmasq does not answer" in said
    assert "Node node-2 could not be tested: its agent did not answer" in said
    assert (report["healthy"], report["pairs"], report["failedPairs"]) == (False, 3, 0)


def test_a_held_port_is_named_and_only_its_own_service_is_told(world):
    all_is_well(world)
    node = world.node["node-1"]
    with node.network(), socket.create_server(("", 8080)):
        ports = {"http": {"container": 80, "publish": 8080}}
        world.apply("web", task={"image": "musl", "ports": ports})
        world.apply("other", replicas=0, task={"image": "musl"})
        eventually(lambda: "8080/tcp" in world.http.get("/v1/status").text)
        eventually(lambda: alarms(world) == ["network-fault"])  # An earlier test's may linger.
        assert re.search("Node node-1: .* 8080/tcp", failed_check(world))
        world.wait_healthy("web")
        assert world.covey("status", check=False).returncode == 3
        assert "8080/tcp" in world.covey("why", "web").stdout
        assert "8080/tcp" not in world.covey("why", "other").stdout
    all_is_well(world)


def test_covey_dev_has_no_mesh_and_no_alarm(cluster):
    cluster.apply("web", task=SLEEP, update={"minHealthy": "0s"})
    cluster.wait_healthy("web")
    said = cluster.covey("network", "check").stdout
    assert said.startswith("All is well. No node is on the mesh")
    assert alarms(cluster) == []
    assert gauge(cluster.http.get("/metrics").text, "covey_network_unjoined_tasks") == 0


def test_a_node_that_lacks_a_program_names_the_package_and_joins_once_it_has_it(new_world):
    world = new_world(nodes=2)
    world.boot()
    program = shutil.which("conntrack", path=PATH)
    for node in world.node.values():
        node.run("mount", "--bind", "/dev/null", program)  # Its mounts are its own.
        node.start_agent()
    world.await_nodes()
    eventually(lambda: alarms(world) == ["off-mesh"])
    status = world.covey("status", check=False)
    assert status.returncode == 3 and "Nodes node-1, node-2 cannot join the mesh" in status.stdout

    world.node["node-1"].run("umount", program)
    eventually(lambda: "Node node-2 cannot" in world.covey("status", check=False).stdout, 90)
    status = world.covey("status", check=False)
    assert status.returncode == 3
    for said in (status.stdout, failed_check(world)):
        assert re.search("Node node-2 cannot join the mesh: .*apt install conntrack", said)
