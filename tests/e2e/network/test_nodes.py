"""The mesh beside a node's other users, and what is left when a node goes."""

import re

import pytest

from tests.support.network.machine import OUTSIDE
from tests.support.network.node import Container
from tests.support.network.traffic import Flow, ask, attempt, reach, resolve, servers
from tests.support.network.world import OUTSIDE_NAME, address_of
from tests.support.waiting import eventually

PUBLISHED = {"ports": {"http": {"container": 80, "publish": 8080}}}
# What `ufw enable` amounts to, with the one port that the docs say to open.
UFW = """
iptables -N ufw-input
iptables -A ufw-input -i lo -j ACCEPT
iptables -A ufw-input -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
iptables -A ufw-input -m conntrack --ctstate INVALID -j DROP
iptables -A ufw-input -p icmp --icmp-type echo-request -j ACCEPT
iptables -A ufw-input -p udp --dport 7710 -j ACCEPT
iptables -A INPUT -j ufw-input
iptables -P INPUT DROP
iptables -P FORWARD DROP
"""


def state_of(node):
    """All that the mesh may make on a node."""
    rules = node.sh("nft --stateless list ruleset 2>/dev/null")
    return {
        "links": re.findall(r"^\d+: ([^:@]+)", node.run("ip", "-o", "link"), re.M),
        "addresses": re.findall(r"inet (\S+)", node.run("ip", "-4", "address")),
        "routes": node.run("ip", "-4", "route", "show", "table", "all").splitlines(),
        "routing rules": node.run("ip", "rule").splitlines(),
        # iptables makes its built-in chains on first use, and an empty one does nothing.
        "firewall": re.sub(r"\tchain \w+ \{\n.*policy accept;\n\t\}\n", "", rules).split(),
        "daemons": node.processes("dnsmasq", "wireguard-go"),
    }


def network_of(world, name):
    return world.get(f"/v1/nodes/{name}")["status"]["network"]


def test_beside_a_host_firewall_and_dockers_own_containers(new_world):
    world = new_world(2)
    world.boot()
    world.outside.start("peer", "peer", "serve", "80")
    near, far = world.node.values()
    own = Container(near, near.run("docker", "run", "--detach", "--publish=7000:80", "glibc"))
    for node in (near, far):
        node.sh(UFW)
        node.start("peer", "peer", "serve", "22")
        node.start_agent()
    world.await_nodes()
    command = f"{world.directory}/glibc/peer serve 9000"
    process = {"image": None, "command": command, "ports": {"http": {"host": 9000}}}
    world.deploy("legacy", "node-2", task=process, wait=False)
    [db] = world.deploy("db", "node-2", task=PUBLISHED)
    web = world.client("web", "node-1")

    reach(web, "db")
    reach(web, "legacy", 9000)
    assert ask(web, OUTSIDE_NAME).server == "outside"
    for node in (near, far):
        assert reach(world.outside, node.address, 8080).client == OUTSIDE
        # The firewall still guards the node's own programs, from outside and from tasks.
        assert ask(node, node.address, 22)
        for place in (world.outside, web):
            with Flow(place, node.address, 22, udp=True) as flow:
                assert flow.server(timeout=0.5) is None
    assert world.covey("network", "check").returncode == 0

    assert ask(world.outside, near.address, 7000).server == own.hostname
    assert ask(own, OUTSIDE_NAME).server == "outside"
    assert ask(own, far.address, 8080).server == "db-1"
    assert ask(web, near.address, 7000).server == own.hostname
    for address in (address_of(db), *resolve(web, "db"), address_of(*world.running("web"))):
        with Flow(own, address, udp=True) as flow:
            assert flow.server(timeout=0.5) is None  # It is no member of the namespace.


@pytest.mark.parametrize("how", ["delete node", "agent --leave"])
def test_a_node_that_leaves_keeps_nothing(new_world, how):
    world = new_world(2)
    world.boot()
    staying, leaving = world.node.values()
    before = state_of(leaving)
    for node in (staying, leaving):
        node.start_agent()
    world.await_nodes()
    world.deploy("db", "node-2", task=PUBLISHED)
    reach(world.client("web", "node-1"), "db")
    during = state_of(leaving)
    assert [part for part in before if before[part] == during[part]] in ([], ["routing rules"])

    if how == "delete node":
        world.covey("delete", "node", "node-2")
        eventually(lambda: not leaving.is_running("agent") or state_of(leaving) == before, 60)
    else:
        leaving.stop_agent()
        leaving.covey("agent", "--leave", "--dir", leaving.agent_dir)
    assert leaving.containers() == []
    assert state_of(leaving) == before


@pytest.mark.parametrize("how", ["dies", "is removed while a peer's agent is down"])
def test_a_lost_nodes_addresses_route_and_key_go_everywhere(new_world, how):
    world = new_world(controllers={"node_timeout": "8s" if how == "dies" else "5m"}).start()
    first, second, lost = world.node.values()
    tasks = world.deploy("api", mode="global", task={"hostname": "{{.Node.Name}}"})
    web = world.client("web", "node-1")
    eventually(lambda: servers(web, "api") == set(world.node))
    [address] = [address_of(t) for t in tasks if t["placement"]["node"] == lost.name]
    network = network_of(world, lost.name)
    traces = {address, network["subnet"].partition("/")[0], network["publicKey"]}

    def traces_on(node):
        shown = node.sh("nft list ruleset; ip route show table all; ip neighbour; wg show all")
        return traces & set(re.findall(r"[\w+/]{43}=|[\d.]{7,}", shown))

    eventually(lambda: traces_on(first) == traces_on(second) == traces)
    lost.power_off()
    if how != "dies":
        first.stop_agent()
        world.covey("delete", "node", lost.name)
        eventually(lambda: not traces_on(second))
        assert traces_on(first) == traces
        first.start_agent()
    eventually(lambda: not traces_on(first) and not traces_on(second), 60)
    eventually(lambda: address not in resolve(web, "tasks.api"))
    assert servers(web, "api") == {"node-1", "node-2"}
    assert attempt(web, address).startswith("error")


def test_addresses_are_used_again_and_exhaustion_names_the_setting(new_world):
    small = {"service_range": "10.9.0.0/29", "task_range": "10.8.0.0/24", "subnet_prefix": 29}
    world = new_world(1, controllers=small).start()
    [node] = world.node.values()
    web = world.client("web", "node-1")
    reach(web, "web")  # So its own entries are in the rules.
    before = state_of(node)
    for turn in range(4):  # Twelve services and tasks, where each range has fewer than eight.
        names = [f"{letter}{turn}" for letter in "abc"]
        for name in names:
            world.deploy(name, wait=False)
        for name in names:
            assert reach(web, name, timeout=60).server == f"{name}-1"
            world.delete(name)
    eventually(lambda: len(world.get("/v1/tasks")["items"]) == 1, 60)
    eventually(lambda: sizes(state_of(node)) == sizes(before))

    for number in range(8):
        world.deploy(f"idle-{number}", replicas=0, wait=False)
    eventually(lambda: "COVEY_SERVICE_RANGE" in world.covey("status", check=False).stdout)
    world.deploy("web", "node-1", replicas=8, wait=False)
    eventually(lambda: "COVEY_SUBNET_PREFIX" in world.covey("why", "web", check=False).stdout)


def sizes(state):
    return {key: len(part) for key, part in state.items()}


def test_a_range_that_overlaps_a_route_is_refused_by_name_until_the_route_goes(new_world):
    world = new_world(2)
    world.boot()
    odd = world.node["node-2"]
    odd.sh("ip route add 10.201.0.0/16 via 192.0.2.1")
    for node in world.node.values():
        node.start_agent()
    world.await_nodes()
    eventually(lambda: "10.201.0.0/16" in world.covey("status", check=False).stdout)

    odd.sh("ip route delete 10.201.0.0/16")
    eventually(lambda: network_of(world, odd.name)["backend"] == "mesh", 90)
    world.deploy("db", "node-2")
    reach(world.client("web", "node-1"), "db")
