"""Datagrams that do not fit, addresses that change hands, and routes that lead astray."""

import os
import socket
from contextlib import suppress
from dataclasses import replace
from itertools import product

import pytest

from covey.agent.network.base import HostPort
from tests.support.network.backend import ask
from tests.support.network.machine import GATEWAY, OUTSIDE
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("mesh-edges")


def _bound(place, port):
    heard = place.socket("udp")
    heard.bind(("", port))
    return heard


def _carried(size, send, receiver):
    """The sender's address, or None. A first try may only teach the sender the path's MTU.

    On a busy machine a try can arrive after the next was sent, and is then left for a later call.
    """
    sent = os.urandom(size)
    for patience in (0.2, 0.2, 0.5, 2, 5):
        receiver.settimeout(patience)
        with suppress(OSError):
            send(sent)
            while True:
                data, sender = receiver.recvfrom(65536)
                if data == sent:
                    return sender
    return None


def _answered(size, flow, server):
    client = _carried(size, flow.send, server)
    return client and _carried(size, lambda data: server.sendto(data, client), flow)


@pytest.mark.parametrize("encrypted", [True, False])
def test_datagrams_of_any_size_pass_both_ways(new_mesh, encrypted):
    def prepare(node):
        node.sh("echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter")
        if node.name == "node-2":
            node.sh("ip link set eth0 mtu 1400")

    mesh = new_mesh.start(2, prepare, encrypted=encrypted)
    one, two = mesh.nodes
    mesh.router.sh(f"ip route add {two.address} dev lan mtu 1400")
    for port, (near, far) in enumerate([(one, two), (two, one)], 8000):
        address = mesh.service(key := f"prod/{far.name}", published=(f"{port}/udp",))
        web, db = mesh.task(near, "prod/web"), mesh.task(far, key, published={f"{port}/udp": 99})
        eventually(lambda: web.ask(address, 80, timeout=0.2).startswith(key))  # noqa: B023
        heard = _bound(db, 99)
        ways = [(web, address, 99), (web, db.address, 99), (near, address, 99)]
        ways += [(mesh.outside, n.address, port) for n in mesh.nodes]
        ways += [(n, "127.0.0.1", port) for n in mesh.nodes]
        for client, *target in ways:
            for size in (1280, 1390, 1470, 20_000):
                for place in (client, db):
                    place.run("ip", "route", "flush", "cache")
                flow = client.dial(*target, "udp")
                assert _answered(size, flow, heard), (client.name, target, size)


def test_a_task_learns_of_a_narrow_path_to_an_outside_client(mesh):
    one, two, _ = mesh.nodes
    mesh.service("narrow/dns", published=("8000/udp",))
    task = mesh.task(two, "narrow/dns", published={"8000/udp": 99})
    heard = _bound(task, 99)
    for place, way in [(mesh.router, "dev outside"), (one, f"via {GATEWAY}")]:
        place.sh(f"ip route add {OUTSIDE} {way} mtu 1200")
        for node in (one, two):
            task.sh("ip route flush cache")
            flow = mesh.outside.dial(node.address, 8000, "udp")
            assert _answered(1300, flow, heard), (place.name, node.name)
        place.sh(f"ip route delete {OUTSIDE}")


def test_a_host_port_takes_no_address_that_is_not_the_nodes(mesh):
    one, two, _ = mesh.nodes
    address = mesh.service("owner/db")
    db, web = mesh.task(two, "owner/db"), mesh.task(one, "owner/web")
    mesh.outside.serve(80)
    targets = {address: db.name, db.address: db.name, OUTSIDE: "outside"}
    ports = [HostPort(host=80, container=80, protocol="tcp", address=a) for a in targets]
    stray = mesh.task(one, "owner-2/web", ports=tuple(ports))
    for asker in (web, one):
        assert {to: asker.ask(to, 80).split()[0] for to in targets} == targets
    assert all(to in " ".join(one.status().warnings) for to in targets)
    mesh.end(stray)
    assert not one.status().warnings


def test_a_flow_does_not_follow_an_address_to_its_next_task(mesh):
    one, two, _ = mesh.nodes
    web, old = mesh.task(one, "next/web"), mesh.task(two, "next/db")
    flow = web.dial(old.address, 80, "udp")
    assert ask(flow).startswith(old.name)
    # The next task runs before the table has it.
    del two.attachments[old.name]
    two.attachments["next"] = replace(old.attachment, namespace="next-2", service="next-2/db")
    mesh.change(members={old.name: None})
    eventually(lambda: f"src={old.address} " not in one.run("conntrack", "-L", "-p", "udp"), 10)
    assert ask(flow) == "refused"


def test_nor_does_a_connection_on_a_node_that_has_missed_the_change(mesh):
    one, two, three = mesh.nodes
    address, _ = mesh.service("missed/db"), mesh.service("missed-2/db")
    web, old = mesh.task(one, "missed/web"), mesh.task(two, "missed/db")
    connection = web.dial(address, 80)
    assert ask(connection).startswith(old.name)
    mesh.task(three, "missed/db")
    other = replace(mesh.table.members[old.name], service="missed-2/db")
    mesh.change(members={old.name: None, "missed": other})
    eventually(lambda: f"src={old.address} " not in one.run("conntrack", "-L", "-p", "tcp"), 10)


def test_nothing_leaves_in_plain_text_when_routes_lead_astray(new_mesh):
    mesh = new_mesh.start()
    one, two = mesh.nodes
    address = mesh.service("prod/db")
    web, db = mesh.task(one, "prod/web"), mesh.task(two, "prod/db")
    mesh.router.sh(f"ip route add {db.address} via {OUTSIDE}")
    mesh.outside.sh(f"ip address add {db.address}/32 dev lo")
    heard = _bound(mesh.outside, 99)
    one.kill_agent()
    for damage in [
        "ip link set covey-wg down",
        f"ip route add 10.200.0.0/16 via {GATEWAY}",
        "nft flush ruleset",
        "ip route delete 10.200.0.0/16; ip route delete 10.200.0.0/14",
    ]:
        one.sh(damage)
        for sender, target in product((web, one), (address, db.address)):
            with suppress(OSError):
                sender.socket("udp").sendto(b"secret", (target, 99))
        one.socket("udp").sendto(b"public", (OUTSIDE, 99))
        assert heard.recv(10) == b"public", damage


def test_a_vpn_that_puts_its_rules_first_takes_none_of_the_meshs_traffic(new_mesh):
    mesh = new_mesh.start()
    one, two = mesh.nodes
    mesh.service("prod/db", published=("8000/tcp",))
    db = mesh.task(two, "prod/db", published={"8000/tcp": 80})
    stranger = mesh.task(two, "staging/web")
    before = two.sh("ip rule")
    # What wg-quick does for a default route.
    two.sh("""
        ip link add vpn up type veth peer far; ip link set far up
        ip route add default dev vpn table 51820
        ip rule add not fwmark 51820 table 51820; ip rule add table main suppress_prefixlength 0
    """)
    # The agent may get ahead of the first rule before there is a second, and traffic then flows.
    eventually(lambda: "goto 70" in two.sh("ip rule").splitlines()[1])
    answer = f"{db.name} {OUTSIDE}"
    eventually(lambda: mesh.outside.ask(one.address, 8000, timeout=0.2) == answer)
    heard = _bound(db, 99)
    two.kill_agent()
    two.run("nft", "flush", "ruleset")
    stranger.socket("udp").sendto(b"stranger", (db.address, 99))
    two.socket("udp").sendto(b"node", (db.address, 99))
    assert heard.recv(10) == b"node"
    two.sh("ip rule delete table 51820; ip rule delete suppress_prefixlength 0; ip link delete vpn")
    two.restart_agent()
    assert two.sh("ip rule") == before


def test_the_nodes_own_marks_and_policy_routes_are_left_alone(mesh):
    node = mesh.nodes[2]
    mesh.outside.serve(8080)
    node.sh(f"""
        ip route add prohibit {OUTSIDE}; ip route add default via {GATEWAY} table 100
        ip rule add priority 1000 fwmark 7 table 100
        nft 'add table ip own; add chain ip own out {{ type filter hook postrouting priority 300; }}
            add rule ip own out tcp dport 8080 meta mark != 7 drop'
    """)
    assert node.ask(OUTSIDE, 8080) == "refused"
    marked = node.socket()
    marked.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, 7)
    marked.connect((OUTSIDE, 8080))
    assert ask(marked) == f"outside {node.address}"
    node.sh(f"ip route delete {OUTSIDE}; ip rule delete priority 1000; nft delete table ip own")
