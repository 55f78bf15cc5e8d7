"""A node's life on the mesh: joining, changes of its settings, drift, restarts and leaving."""

import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from covey.agent.network.base import NetworkUnavailable
from covey.schemas.network import Member, ServiceRecord, TableChange
from covey.schemas.objects.network import NetworkConfig
from tests.support.network.backend import Namespace, ask, echoes
from tests.support.network.backend_fixtures import harden
from tests.support.network.machine import OUTSIDE
from tests.support.waiting import eventually

SNAPSHOT = """
ip -o link | cut -d: -f2; ip -4 -o address; ip rule; ip -4 route show table all
ip neighbour show nud permanent; nft list tables; iptables-nft -S; iptables-legacy -S
grep . /proc/sys/net/ipv4/conf/*/forwarding /proc/sys/net/ipv4/ip_forward
cat /proc/[0-9]*/comm 2>/dev/null | grep -E 'wireguard|dnsmasq' || true
ls /run/covey /run/wireguard 2>/dev/null || true
"""


def pair(mesh):
    """A client on the first node, and on the second a task with a published port."""
    mesh.address = mesh.service("prod/db", published=("8000/tcp",))
    web = mesh.task(mesh.nodes[0], "prod/web")
    db = mesh.task(mesh.nodes[1], "prod/db", published={"8000/tcp": 80})
    assert await_traffic(mesh, web)
    return web, db


def await_traffic(mesh, web):
    ways = (web, mesh.address, 80), (mesh.outside, web.node.address, 8000)
    return eventually(lambda: all("db" in by.ask(*to, timeout=0.2) for by, *to in ways), 20)


def test_nothing_is_readable_between_nodes_unless_encryption_is_turned_off(new_mesh):
    mesh = new_mesh.start()
    web, _ = pair(mesh)

    def readable():
        listen = "tcpdump", "-ni", "node-2", "-c", "20", "--immediate-mode", "-A", "udp"
        with mesh.router.popen(*listen, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as capture:
            while "listening" not in capture.stderr.readline():
                pass
            while capture.poll() is None:
                assert echoes(web.dial(mesh.address, 80), 500)
                assert echoes(mesh.outside.dial(web.node.address, 8000), 500)
            return "x" * 100 in capture.stdout.read()

    assert not readable()
    for encrypted, port in [(False, 7710), (True, 7710), (True, 7709), (True, 7710)]:
        mesh.change(config=NetworkConfig(encrypted=encrypted, port=port))
        await_traffic(mesh, web)
        assert readable() != encrypted
        assert (web.node.status().wireguard is not None) == encrypted
    key = web.node.directory / "agent/network/wireguard.key"
    assert key.stat().st_mode & 0o777 == 0o600


def test_drift_heals(new_mesh):
    mesh = new_mesh.start(2, harden)
    web, db = pair(mesh)
    connection = web.dial(mesh.address, 80)
    for damage in [
        "nft flush ruleset",
        "nft flush map ip covey owners",
        "nft 'delete table ip covey; add table ip covey; add set ip covey links { type mark; }'",
        "nft 'add chain ip covey forward { policy drop; }'",
        "iptables-nft -P FORWARD DROP; iptables-nft -F FORWARD",
        "ip link delete covey-vx",
        "ip link set covey-wg down",
        "ip link delete covey-wg",
        "cd /run/covey; [ ! -e wireguard-go.pid ] || kill -9 $(cut -d' ' -f1 wireguard-go.pid)",
        "ip route flush proto 77; ip rule delete priority 74",
        "ip address flush label lo:covey; echo 0 >/proc/sys/net/ipv4/conf/eth0/forwarding",
    ]:
        web.node.sh(damage)
        await_traffic(mesh, web)
        assert ask(connection).startswith(db.name), damage
    db.node.sh("iptables-legacy -F FORWARD; ip link delete coveyt0ac80202")
    await_traffic(mesh, web)
    eventually(lambda: not web.node.status().faults + db.node.status().faults)


def test_loading_the_table_again_fails_no_connection(new_mesh):
    mesh = new_mesh.start(encrypted=False)
    web, db = pair(mesh)
    with ThreadPoolExecutor() as threads:
        reloads = threads.submit(lambda: [web.node.apply(whole=True) for _ in range(20)])
        answers = Counter(web.ask(mesh.address, 80) for _ in iter(reloads.done, True))
    assert reloads.result() and set(answers) == {f"{db.name} {web.address}"}


def test_without_an_agent_traffic_flows_and_without_rules_none_does(new_mesh):
    mesh = new_mesh.start()
    web, db = pair(mesh)
    for node in mesh.nodes:
        mesh.task(node, "prod/db")
    flows = [web.dial(mesh.address, 80, protocol) for protocol in ("tcp", "udp") * 5]
    answers = [ask(flow) for flow in flows]
    strangers = [mesh.task(node, "staging/web") for node in mesh.nodes]
    for node in mesh.nodes:
        node.kill_agent()
    await_traffic(mesh, web)
    for node in mesh.nodes:
        node.restart_agent()
        assert node.call("repairs") == 0
    assert [ask(flow) for flow in flows] == answers

    heard = db.socket("udp")
    heard.bind(("", 99))
    for stranger in strangers:
        stranger.node.kill_agent()
        stranger.node.run("nft", "flush", "ruleset")
        stranger.dial(db.address, 99, "udp").send(b"stranger")
        assert stranger.ask(db.address, 80, timeout=0.2) in ("silence", "refused")
        stranger.node.restart_agent()
    web.dial(db.address, 99, "udp").send(b"friend")
    assert heard.recv(10) == b"friend"


def test_leaving_restores_the_node(new_mesh):
    before = {}

    def prepare(node):
        harden(node)
        before[node] = node.sh(SNAPSHOT)

    mesh = new_mesh.start(2, prepare)
    pair(mesh)
    mesh.nodes[1].kill_agent()
    mesh.nodes[1].start_agent()
    mesh.nodes[1].open()  # It leaves without having applied anything.
    for node in mesh.nodes:
        assert node.sh(SNAPSHOT) != before[node]
        node.call("leave")
        eventually(lambda: node.sh(SNAPSHOT) == before[node])  # noqa: B023


def test_a_peer_that_is_removed_while_the_agent_is_down_leaves_no_trace(new_mesh):
    mesh = new_mesh.start()
    one, two = mesh.nodes
    traces = two.peer().public_key, two.address, "10.200.2."
    state = "wg; ip route show table all; ip neigh show nud permanent; bridge fdb; nft list ruleset"
    assert all(trace in one.sh(state) for trace in traces)
    one.kill_agent()
    mesh.change(peers={two.name: None})
    one.restart_agent()
    assert not any(trace in one.sh(state) for trace in traces)
    assert one.attempt("ip", "route", "get", "10.200.2.2").returncode
    assert two.status().subnet == two.subnet


def test_a_node_moves_to_another_subnet(new_mesh):
    mesh = new_mesh.start()
    web, db = pair(mesh)
    node = db.node
    node.subnet, node.gateway = "10.200.9.0/24", "10.200.9.1"
    mesh.change(peers={node.name: node.peer()}, members={db.name: None})
    moved = mesh.task(node, "prod/db", published={"8000/tcp": 80})
    await_traffic(mesh, web)
    assert web.ask(mesh.address, 80) == f"{moved.name} {web.address}"
    assert "10.200.2." not in node.sh("ip address; ip route show table all; ip rule")


def test_a_range_that_overlaps_a_route_is_refused_by_name(new_mesh):
    with pytest.raises(
        NetworkUnavailable, match=r"10.204.0.0/16 .* 10.204.8.0/24 on eth0.*SERVICE"
    ):
        new_mesh.start(1, lambda node: node.sh("ip route add 10.204.8.0/24 dev eth0"))
    [node] = new_mesh.nodes
    assert "covey" not in node.sh("ip link; nft list tables")
    node.sh("ip route delete 10.204.8.0/24")
    new_mesh.change(peers={node.name: node.peer()})
    node.sh("ip route add 10.0.0.0/8 dev eth0")
    assert "10.0.0.0/8" in eventually(lambda: node.status().warnings)[0]


@pytest.mark.parametrize("port", [7710, 7711])
def test_a_port_in_use_is_reported_before_the_node_has_a_subnet(new_mesh, port):
    with pytest.raises(NetworkUnavailable, match=f"cannot listen on {port}/udp"):
        new_mesh.start(1, lambda node: node.serve(port))
    assert not new_mesh.table.peers


def test_a_second_agent_leaves_the_first_ones_mesh_alone(new_mesh):
    [node] = new_mesh.start(1).nodes
    node.kill_agent()
    node.start_agent("second")
    with pytest.raises(NetworkUnavailable, match="another agent has this machine's mesh"):
        node.open()


@pytest.mark.parametrize("encrypted", [True, False])
def test_peers_with_host_names_and_differing_mtus(new_mesh, encrypted):
    def prepare(node):
        node.known_as = f"{node.name}.lan"
        with (node.directory / "hosts").open("a") as hosts:
            hosts.write("192.0.2.11 node-1.lan\n192.0.2.12 node-2.lan\n")
        if node.name == "node-2":
            node.sh("ip link set eth0 mtu 1300")

    mesh = new_mesh.start(2, prepare, encrypted=encrypted)
    web, _ = pair(mesh)
    overhead = 80 if encrypted else 50
    assert [node.status().mtu for node in mesh.nodes] == [1500 - overhead, 1300 - overhead]
    assert echoes(web.dial(mesh.address, 80))
    assert echoes(mesh.outside.dial(web.node.address, 8000))


def test_nodes_with_ipv6_addresses_need_encryption(new_mesh):
    def prepare(node):
        node.known_as = f"2001:db8::{node.name[-1]}"
        node.sh(f"ip address add {node.known_as}/64 dev eth0 nodad")

    mesh = new_mesh.start(2, prepare)
    web, _ = pair(mesh)
    assert echoes(web.dial(mesh.address, 80))
    with pytest.raises(NetworkUnavailable, match="needs an IPv4 address"):
        mesh.change(config=NetworkConfig(encrypted=False))


def test_the_node_is_no_router_and_tasks_stay_out_of_dockers_networks(new_mesh):
    mesh = new_mesh.start(1)
    [node] = mesh.nodes
    mesh.service("prod/web", published=("8000/tcp",))
    task = mesh.task(node, "prod/web", published={"8000/tcp": 80})
    container = Namespace(node, "container")
    node.sh(f"""
        ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0
        ip link add veth0 up master docker0 type veth peer eth0 netns {container.pid}
    """)
    container.sh("ip address add 172.17.0.2/16 dev eth0; ip link set eth0 up")
    container.sh("ip route add default via 172.17.0.1")
    container.serve(80)
    mesh.router.sh(f"ip route add 172.17.0.0/16 via {node.address}")
    assert mesh.outside.ask("172.17.0.2", 80, timeout=0.3) == "silence"
    # What an Engine does when it starts.
    node.sh("""
        echo 1 >/proc/sys/net/ipv4/ip_forward
        iptables -P FORWARD DROP; iptables -N DOCKER-USER
        iptables -I FORWARD -i docker0 -j ACCEPT
        iptables -I FORWARD -o docker0 -m conntrack --ctstate ESTABLISHED,DNAT -j ACCEPT
        iptables -I FORWARD -j DOCKER-USER
        iptables -t nat -A POSTROUTING -s 172.17.0.0/16 ! -o docker0 -j MASQUERADE
        iptables -t nat -A PREROUTING -p tcp --dport 8080 -j DNAT --to 172.17.0.2:80
    """)
    eventually(lambda: task.ask(node.address, 8080, timeout=0.2).startswith("container"))
    assert task.ask("172.17.0.2", 80) == "refused"
    assert container.ask(task.address, 80, timeout=0.2) == "silence"
    assert container.ask(node.address, 8000) == f"{task.name} 172.17.0.2"
    mesh.outside.serve(80)
    node.sh(f"iptables -A DOCKER-USER -d {OUTSIDE} -j REJECT")
    eventually(lambda: task.ask(OUTSIDE, 80) == "refused")
    # The Engine's jump can also end up behind the agent's rules, when both insert at once.
    node.sh("iptables -D FORWARD -j DOCKER-USER; iptables -A FORWARD -j DOCKER-USER")
    eventually(lambda: task.ask(OUTSIDE, 80) == "refused")
    eventually(lambda: node.sh("iptables -S FORWARD").count("--comment covey") == 2)
    assert task.ask(node.address, 8080).startswith("container")


def test_the_node_is_no_router_even_with_no_agent_and_no_table(new_mesh):
    mesh = new_mesh.start(1)
    [node] = mesh.nodes
    behind = Namespace(node, "behind")
    node.sh(f"""
        ip link add eth1 up type veth peer eth0 netns {behind.pid}
        ip address add 172.30.0.1/24 dev eth1
    """)
    behind.sh("ip address add 172.30.0.2/24 dev eth0; ip link set eth0 up")
    behind.sh("ip route add default via 172.30.0.1")
    behind.serve(80)
    mesh.router.sh(f"ip route add 172.30.0.0/24 via {node.address}")
    eventually(lambda: node.sh("cat /proc/sys/net/ipv4/conf/eth1/forwarding") == "1")
    # As when a lease runs out, and is renewed.
    node.sh("ip address flush dev eth1")
    node.apply(whole=True)
    node.sh("ip address add 172.30.0.1/24 dev eth1")
    node.apply(whole=True)
    heard = mesh.outside.socket("udp")
    heard.bind(("", 99))
    node.kill_agent()
    node.run("nft", "flush", "ruleset")
    assert mesh.outside.ask("172.30.0.2", 80, timeout=0.3) == "silence"
    behind.socket("udp").sendto(b"forwarded", (OUTSIDE, 99))
    assert node.ask("172.30.0.2", 80) == "behind 172.30.0.1"
    node.socket("udp").sendto(b"own", (OUTSIDE, 99))
    assert heard.recv(10) == b"own"


def test_a_change_costs_no_more_in_a_large_table(new_mesh):
    mesh = new_mesh.start(1, encrypted=False)
    [node] = mesh.nodes

    def cost(count):
        services, members = {}, {}
        for n in range(count):
            address = f"10.204.{n // 200}.{n % 200 + 1}"
            services[f"n/s{n}"] = ServiceRecord(address=address, allow_from=("n/*",))
            for m in range(n * 10, n * 10 + 10):
                address = f"10.201.{m // 200}.{m % 200 + 2}"
                members[f"m{m}"] = Member(
                    service=f"n/s{n}", node="far", address=address, ready=True
                )
        node.apply(TableChange(services=services, members=members))
        changes = [{"m3": replace(members["m3"], ready=bool(n % 2))} for n in range(40)]
        took = [node.apply(TableChange(members=change)) for change in changes]
        return max(min(took[::2]), min(took[1::2]))  # Each way's least, since load only adds.

    small, large = cost(10), cost(1000)
    print(f"{small * 1000:.2f} ms, then {large * 1000:.2f} ms")
    assert large < 2 * small + 0.005
    assert node.call("repairs") == 0
