"""Who reaches what, on three nodes with host firewalls. Each test has a namespace of its own."""

import os
import socket
from collections import Counter
from dataclasses import replace

import pytest

from covey.agent.network.base import Attachment, HostPort, NetworkUnavailable
from covey.schemas.network import Member
from covey.schemas.objects.network import Backend
from tests.support.network.backend import Namespace, ask, close, echoes
from tests.support.network.machine import OUTSIDE
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("mesh-traffic")


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_service_is_balanced_over_its_ready_tasks(mesh, protocol):
    one, two, three = mesh.nodes
    address = mesh.service(key := f"balance-{protocol}/db")
    client = mesh.task(one, f"balance-{protocol}/web")
    assert client.ask(address, 80, protocol) == one.ask(address, 80, protocol) == "refused"
    tasks = [mesh.task(node, key) for node in (one, two, three)]
    mesh.set_ready(tasks[2], False)
    eventually(lambda: client.ask(tasks[2].address, 80, protocol).startswith(key))
    eventually(lambda: client.ask(tasks[1].address, 80, protocol).startswith(key))
    answers = Counter(client.ask(address, 80, protocol) for _ in range(60))
    assert set(answers) == {f"{task.name} {client.address}" for task in tasks[:2]}
    assert {three.ask(address, 80, protocol).split()[1] for _ in range(10)} == {three.gateway}


def test_every_port_works_with_full_size_packets_and_a_task_reaches_itself(mesh):
    address = mesh.service("ports/db")
    db, client = mesh.task(mesh.nodes[1], "ports/db"), mesh.task(mesh.nodes[0], "ports/web")
    db.serve(5432)
    assert echoes(client.dial(address, 5432))
    assert db.ask(address, 5432) == f"{db.name} {db.node.gateway}"
    assert client.ask(address, 81) == "refused"
    assert "1 packets received" in client.run("busybox", "ping", "-c1", address)


def test_another_namespace_is_refused_until_it_is_allowed_and_cut_off_after(mesh):
    one, two, _ = mesh.nodes
    address = mesh.service("prod/db")
    db = mesh.task(one, "prod/db")
    near, far, other = (mesh.task(*t) for t in [(one, "qa/a"), (two, "qa/a"), (two, "qa/b")])

    def reached(task):
        answers = {task.ask(to, 80) for to in (address, db.address)}
        assert answers in ({"refused"}, {f"{db.name} {task.address}"})
        return answers != {"refused"}

    assert [reached(task) for task in (near, far, other)] == [False] * 3
    assert far.ask(db.address, 80, "udp") == "refused"
    mesh.service("prod/db", allow_from=("qa/*",))
    assert [reached(task) for task in (near, far, other)] == [True] * 3
    kept, *cut = far.dial(address, 80), other.dial(address, 80), other.dial(db.address, 80)
    mesh.service("prod/db", allow_from=("qa/a",))
    assert [ask(each) for each in cut] == ["refused"] * 2
    assert ask(kept) == f"{db.name} {far.address}"
    assert [reached(task) for task in (near, far, other)] == [True, True, False]
    assert not reached(mesh.task(two, "prod/web"))
    sibling = mesh.task(two, "prod/db")
    assert sibling.ask(db.address, 80) == f"{db.name} {sibling.address}"


def test_a_node_answers_its_own_tasks_queries_only(mesh):
    one, two, _ = mesh.nodes
    address, task = mesh.service("dns/db"), mesh.task(one, "dns/web")
    for asker in (task, one):
        assert address in asker.run("busybox", "nslookup", "-type=a", "db.dns.covey", one.gateway)
    for asker, port in [(task, 53), (task, 7753), (one, 7753)]:
        assert asker.ask(two.gateway, port) == "refused"


def test_a_task_cannot_send_as_another(mesh):
    one = mesh.nodes[0]
    db, web, other = (mesh.task(one, key) for key in ("spoof/db", "spoof/web", "spoof-2/x"))
    heard = db.socket("udp")
    heard.bind(("", 99))
    other.run("ip", "address", "add", f"{web.address}/32", "dev", "eth0")
    other.dial(db.address, 99, "udp", source=(web.address, 0)).send(b"forged")
    web.dial(db.address, 99, "udp").send(b"real")
    assert heard.recv(10) == b"real"


def test_tasks_reach_the_outside_but_not_the_nodes_own_services(mesh):
    node = mesh.nodes[0]
    task = mesh.task(node, "egress/web")
    mesh.outside.serve(8080)
    node.serve(6379)
    assert task.ask(OUTSIDE, 8080) == f"outside {node.address}"
    assert echoes(task.dial(OUTSIDE, 8080))
    assert task.ask(node.gateway, 6379) == task.ask(mesh.nodes[1].gateway, 22) == "refused"
    assert task.ask(node.address, 6379, timeout=0.2) == "silence"  # The host's firewall.
    assert "inet6" not in task.run("ip", "address", "show", "eth0")


def test_a_neighbour_cannot_route_to_tasks_or_through_the_node(mesh):
    node = mesh.nodes[2]
    address = mesh.service("private/db")
    db = mesh.task(node, "private/db")
    mesh.router.run("ip", "route", "replace", "10.192.0.0/12", "via", node.address)
    for target in (db.address, address):
        assert mesh.outside.ask(target, 80, timeout=0.2) == "silence"
    mesh.router.run("ip", "route", "delete", "10.192.0.0/12")


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_published_port_is_on_every_node_and_keeps_the_clients_address(mesh, protocol):
    one, two, three = mesh.nodes
    port, key = f"8000/{protocol}", f"publish-{protocol}/web"
    mesh.service(key, published=(port,))
    assert mesh.outside.ask(one.address, 8000, protocol) == "refused"
    web, client = mesh.task(one, key, published={port: 80}), mesh.task(two, "elsewhere/client")
    for node in mesh.nodes:
        assert mesh.outside.ask(node.address, 8000, protocol) == f"{web.name} {OUTSIDE}"
        for asker, target in [(node, "127.0.0.1"), *((n, node.address) for n in mesh.nodes)]:
            assert asker.ask(target, 8000, protocol).startswith(key), (asker.name, target)
        for asker in (web, client):
            assert asker.ask(node.address, 8000, protocol).startswith(key), (asker.name, node.name)
    # One socket's flows through two nodes meet at the task, and each answer goes back its own way.
    flows = [mesh.outside.dial(n.address, 8000, protocol, source=("", 999)) for n in (two, three)]
    assert [ask(flow) for flow in flows * 2] == [f"{web.name} {OUTSIDE}"] * 4
    if protocol == "tcp":
        assert echoes(mesh.outside.dial(two.address, 8000))
        assert echoes(two.dial("127.0.0.1", 8000))
    second = mesh.task(two, key, published={port: 80})
    for task in (web, second):
        answers = {mesh.outside.ask(task.node.address, 8000, protocol) for _ in range(12)}
        assert answers == {f"{task.name} {OUTSIDE}"}


def test_a_published_port_never_takes_a_programs(mesh):
    one, two, _ = mesh.nodes
    sshd = one.serve(22)
    mesh.service("git/ssh", published=("22/tcp",))
    task = mesh.task(two, "git/ssh", published={"22/tcp": 80})
    assert mesh.outside.ask(one.address, 22) == f"node-1 {OUTSIDE}"
    assert mesh.outside.ask(two.address, 22) == f"{task.name} {OUTSIDE}"
    assert ["22/tcp" in fault for fault in one.status().faults] == [True]
    close(*sshd)
    eventually(lambda: ":22 " not in one.run("ss", "-Hlntu"))
    one.serve(22, "127.0.0.1")
    eventually(lambda: not one.status().faults)
    # The agent may have looked while the port had no listener at all.
    eventually(lambda: one.ask("127.0.0.1", 22) == "node-1 127.0.0.1")
    assert not one.status().faults
    assert mesh.outside.ask(one.address, 22) == f"{task.name} {OUTSIDE}"


def test_a_host_port_is_on_its_address_only(mesh):
    node = mesh.nodes[0]
    addresses = {9001: node.address, 9002: "127.0.0.1", 9003: "0.0.0.0", 9004: "::1"}
    ports = [
        HostPort(host=n, container=80, protocol="tcp", address=a) for n, a in addresses.items()
    ]
    task, other = mesh.task(node, "host/web", ports=tuple(ports)), mesh.task(node, "host-2/web")

    def assert_reaches(asker, address, *wanted):
        for port in addresses:
            answer = asker.ask(address, port, timeout=3 if port in wanted else 0.3)
            assert answer.startswith("host/web") == (port in wanted), (asker.name, address, port)

    for asker in (mesh.outside, node, task, other):
        assert_reaches(asker, node.address, 9001, 9003)
    assert_reaches(node, "127.0.0.1", 9002, 9003)
    assert_reaches(node, "::1", 9004)
    node.attachments[task.name] = replace(task.attachment, ports=())
    node.apply()
    assert_reaches(node, node.address)
    assert_reaches(node, "::1")


def test_a_process_is_reached_on_its_declared_ports(mesh):
    one, two, three = mesh.nodes
    address = mesh.service("proc/api", published=("8100/tcp",))
    port = HostPort(host=7000, container=7000, protocol="tcp", address="0.0.0.0")
    two.attachments["api"] = Attachment(
        uid="api",
        backend=Backend.MESH,
        namespace="proc",
        service="proc/api",
        host_network=True,
        ports=(port,),
    )
    fields = {"ready": True, "ports": ("7000/tcp",), "published": {"8100/tcp": 7000}}
    member = Member(service="proc/api", node=two.name, address=two.gateway, **fields)
    mesh.change(members={"api": member})
    two.serve(7000, two.address)
    two.serve(7001)
    for node in (one, two):
        friend, stranger = mesh.task(node, "proc/web"), mesh.task(node, "proc-2/web")
        for target in (address, two.gateway):
            assert friend.ask(target, 7000) == f"node-2 {friend.address}"
            assert node.ask(target, 7000).startswith("node-2")
            assert friend.ask(target, 7001) == stranger.ask(target, 7000) == "refused"
        assert stranger.ask(node.address, 8100).startswith("node-2")
        assert node.ask("127.0.0.1", 8100).startswith("node-2")
        assert mesh.outside.ask(node.address, 8100) == f"node-2 {OUTSIDE}"
    assert echoes(mesh.outside.dial(three.address, 8100))


def test_a_steady_udp_sender_follows_a_service_to_zero_and_back(mesh):
    one, two, three = mesh.nodes
    early = mesh.outside.dial(one.address, 8200, "udp")
    one.sh("iptables-nft -A INPUT -p udp --dport 8200 -j ACCEPT")
    assert ask(early) == "refused"  # Which leaves an entry that leads nowhere.
    early.settimeout(0.1)
    address = mesh.service("udp/dns", published=("8200/udp",))
    flows = [early, mesh.task(one, "udp/client").dial(address, 80, "udp", timeout=0.1)]
    for node in (two, three, one):
        task = mesh.task(node, "udp/dns", published={"8200/udp": 80})
        eventually(lambda: all(ask(flow).startswith(task.name) for flow in flows), 10)  # noqa: B023
        mesh.set_ready(task, False)
        eventually(lambda: not any(ask(flow).startswith("udp") for flow in flows), 10)


def test_an_open_connection_outlasts_readiness_and_its_port_outlasts_the_task(mesh):
    one, two, three = mesh.nodes
    address = mesh.service("reuse/db")
    client, old = mesh.task(one, "reuse/web"), mesh.task(two, "reuse/db")
    connection = client.dial(address, 80, source=("", 5000))
    new = mesh.task(three, "reuse/db")
    flow = eventually(lambda: ask(f := client.dial(address, 80, "udp")).startswith(old.name) and f)
    mesh.set_ready(old, False)
    eventually(lambda: ask(flow).startswith(new.name))
    assert ask(connection).startswith(old.name)
    mesh.end(old)
    connection.setsockopt(socket.IPPROTO_TCP, 19, 1)  # TCP_REPAIR: it closes without a word.
    connection.close()
    eventually(lambda: f"src={old.address} " not in one.run("conntrack", "-L", "-p", "tcp"))
    assert client.ask(address, 80, source=("", 5000)).startswith(new.name)
    eventually(lambda: old.address not in two.run("ip", "route").split())


def test_only_peers_may_send_vxlan(mesh):
    node = mesh.nodes[0]
    port = 7711 if mesh.table.config.encrypted else 7710
    node.run("iptables-nft", "-A", "INPUT", "-p", "udp", "--dport", port, "-j", "ACCEPT")

    def received():
        return node.run("cat", "/sys/class/net/covey-vx/statistics/rx_bytes")

    frame = b"\x08\0\0\0" + (7710 << 8).to_bytes(4) + b"\xff" * 6 + b"\2" * 6 + b"\x88\xb5"
    senders = [mesh.outside, *(mesh.task(each, "vxlan/x") for each in mesh.nodes[:2])]
    before = int(received())
    for sender in senders + [mesh.nodes[1]] * mesh.table.config.encrypted:
        for _ in range(20):
            sender.socket("udp").sendto(frame + bytes(1200), (node.address, port))
    assert int(received()) - before < 20_000  # The peers' pings are less.


def test_connect_may_be_repeated_and_refuses_a_pid_that_is_not_the_containers(mesh):
    node = mesh.nodes[0]
    task = mesh.task(node, "connect/web")
    connection = node.dial(task.address, 80)
    node.call("connect", task.attachment, "", task.pid)
    assert ask(connection).startswith(task.name)
    restarted = Namespace(node, "restarted")
    for container, pid in [("", 1), ("", 4_000_000), (os.urandom(32).hex(), restarted.pid)]:
        with pytest.raises(NetworkUnavailable, match="its container has ended"):
            node.call("connect", task.attachment, container, pid)
    task.end()  # While it runs, the agent may give it back the link that is about to go.
    node.call("connect", task.attachment, "", restarted.pid)
    restarted.serve(80)
    assert node.ask(task.address, 80) == f"restarted {node.gateway}"


def test_all_that_has_needed_no_repair(mesh):
    for node in mesh.nodes:
        assert (node.call("repairs"), node.status().unreachable) == (0, ())
