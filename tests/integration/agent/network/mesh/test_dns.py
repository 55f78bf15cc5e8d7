"""Names, as glibc and musl get them from a real dnsmasq."""

import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from covey.agent.network.base import Attachment, NetworkUnavailable
from covey.agent.network.mesh.dns import PORT
from covey.schemas.network import Member, ServiceRecord
from covey.schemas.objects.network import Backend
from tests.support.network.backend import PROGRAMS, Mesh
from tests.support.network.machine import OUTSIDE, why_unavailable
from tests.support.network.resolvers import (
    LIBRARIES,
    hold_port_53,
    resolve,
    set_resolv_conf,
    start_resolver,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("dns")

A, PTR, AAAA = 1, 12, 28
NXDOMAIN = 3


@pytest.fixture(scope="module")
def web():
    """A task on a mesh of one node."""
    if reason := why_unavailable(*PROGRAMS, "gcc", "musl-gcc"):
        pytest.skip(reason)
    with closing(Mesh()) as mesh:
        mesh.start(1, hold_port_53, encrypted=False)
        mesh.service("prod/db", aliases=("sql",))
        mesh.change(members={f"db{n}": member("db", n) for n in (1, 2)})
        task = mesh.task(mesh.nodes[0], "prod/web")
        task.files = task.node.call("files", replace(task.attachment, hostname="web-7"))
        yield task


def member(service, slot, subnet=9):
    fields = {"address": f"10.200.{subnet}.{slot + 1}", "hostnames": (f"{service}-{slot}",)}
    return Member(service=f"prod/{service}", node="elsewhere", **fields)


def query(client, name, kind=A):
    """The response code, the number of answers, and the whole reply."""
    labels = b"".join(bytes([len(each)]) + each.encode() for each in name.split("."))
    client.send(struct.pack("!6H", 7, 256, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1))
    reply = client.recv(4096)
    return reply[3] & 15, int.from_bytes(reply[6:8]), reply


def dnsmasq(node):
    return node.attempt("cat", "/run/covey/dnsmasq.pid").stdout.partition(" ")[0]


@pytest.fixture
def client(web):
    with web.dial(web.node.gateway, 53, "udp") as connected:
        yield connected


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_kind_of_name_resolves(web, library):
    stable, tasks = ["10.204.0.1"], ["10.200.9.2", "10.200.9.3"]
    wanted = dict.fromkeys(("db", "sql", "DB.prod.covey"), stable)
    wanted |= dict.fromkeys(("tasks.db", "tasks.sql.prod.covey"), tasks)
    wanted |= {"nas": ["192.0.2.99"], "example.com": ["192.0.2.99"]}
    wanted |= {"db-2": tasks[1:], "web-7": [web.address], "db.test.covey": [], "none": []}
    assert {name: resolve(web, name, library) for name in wanted} == wanted


def test_the_hosts_network_gets_names_and_keeps_its_hosts_file(web):
    attachment = Attachment(uid="own", backend=Backend.MESH, namespace="prod", host_network=True)
    web.node.attachments["own"] = attachment
    web.node.apply()
    files = web.node.call("files", attachment)
    assert list(files) == ["/etc/resolv.conf"]
    assert resolve(web.node, "db", files=files) == ["10.204.0.1"]
    del web.node.attachments["own"]
    web.node.apply()
    assert not files["/etc/resolv.conf"].exists()


def test_its_own_names_and_ranges_are_never_forwarded(web, client):
    assert query(client, "db.prod.covey", AAAA)[:2] == (0, 0)
    assert query(client, "unknown.prod.covey")[:2] == (NXDOMAIN, 0)
    assert int.from_bytes(query(client, "db.prod.covey")[2][-10:-6]) <= 5
    assert b"\4db-1\4prod\5covey" in query(client, "2.9.200.10.in-addr.arpa", PTR)[2]
    assert b"\2db\4prod\5covey" in query(client, "1.0.204.10.in-addr.arpa", PTR)[2]
    assert query(client, "9.9.203.10.in-addr.arpa", PTR)[0] == NXDOMAIN
    query(client, "last.example")
    asked = eventually(lambda: "last.example" in (log := web.node.log("resolver")) and log)
    assert ".covey " not in asked
    assert "in-addr" not in asked


def test_it_has_no_privileges_and_answers_no_other_machine(web):
    node, outside = web.node, web.lan.outside
    status = node.path(f"/proc/{dnsmasq(node)}/status").read_text()
    assert "Uid:\t0" not in status
    assert f"CapPrm:\t{0:016}" in status
    web.lan.router.run("ip", "route", "add", node.gateway, "via", node.address)
    for port in (53, PORT):
        with outside.dial(node.gateway, port, "udp", timeout=0.3) as asker, pytest.raises(OSError):
            query(asker, "db.prod.covey")


def test_a_large_answer_comes_over_tcp(web):
    web.lan.service("prod/big")
    web.lan.change(members={f"big{n}": member("big", n, 8) for n in range(200)})
    assert len(resolve(web, "tasks.big")) == 200


def test_a_change_is_served_when_apply_returns_and_loses_no_lookup(web, client):
    mesh, done = web.lan, threading.Event()
    mesh.service("prod/moving")
    mesh.change(members={"moving": member("moving", 1, 100)})
    records = {
        f"other/s{n}": ServiceRecord(address=f"10.204.{9 + n // 200}.{n % 200}", allow_from=())
        for n in range(1000)
    }

    def look_up_steadily():
        with web.dial(web.node.gateway, 53, "udp") as steady:
            while not done.wait(0.0002):
                code, count, _ = query(steady, "moving-1.prod.covey")
                assert (code, count > 0) == (0, True)

    with ThreadPoolExecutor() as pool:
        lookups = pool.submit(look_up_steadily)
        try:
            for number in range(101, 160):
                if number in (110, 150):  # These are large enough for a SIGHUP.
                    mesh.change(services=records if number == 110 else dict.fromkeys(records))
                    assert query(client, "s999.other.covey")[1] == (number == 110)
                mesh.change(members={"moving": member("moving", 1, number)})
                _, count, reply = query(client, "tasks.moving.prod.covey")
                assert (count, socket.inet_ntoa(reply[-4:])) == (1, f"10.200.{number}.2")
        finally:
            done.set()
        lookups.result()


def test_added_tasks_resolve_when_apply_returns(web, client):
    web.lan.service("prod/growing")
    for last in range(2, 21, 2):
        web.lan.change(members={f"g{n}": member("growing", n, 99) for n in (last - 1, last)})
        assert query(client, "tasks.growing.prod.covey")[1] == last
        assert query(client, f"growing-{last}.prod.covey")[1] == 1


def test_readiness_does_not_touch_it(web):
    log = web.node.path("/run/covey/dnsmasq.log")
    before = log.read_text()
    web.lan.set_ready(web, False)
    web.lan.set_ready(web, True)
    assert log.read_text() == before


def test_it_outlives_the_agent_and_the_next_one_keeps_it(web):
    first = dnsmasq(web.node)
    web.node.kill_agent()
    web.lan.change(members={"db2": None})
    assert len(resolve(web, "tasks.db")) == 2
    web.node.restart_agent()
    assert (resolve(web, "tasks.db"), dnsmasq(web.node)) == (["10.200.9.2"], first)
    web.lan.change(members={"db2": member("db", 2)})


@pytest.mark.parametrize("harm", ["kill -KILL {}", "kill -STOP {}", "rm -r /run/covey/dns"])
def test_it_is_repaired(web, harm):
    first = dnsmasq(web.node)
    with web.dial(web.node.gateway, 53):  # Its child for this connection holds its ports.
        eventually(lambda: f"PPid:\t{first}\n" in web.node.sh("cat /proc/*/status || true"))
        web.node.sh(harm.format(first))
        eventually(lambda: dnsmasq(web.node) not in ("", first))
        eventually(lambda: resolve(web, "db") and resolve(web, "nas"))


def test_it_follows_the_nodes_resolv_conf_and_a_catch_all_domain_takes_no_name(web):
    wild = "--address=/wild.example/192.0.2.66", "--host-record=example.com,192.0.2.77"
    start_resolver(web.lan.outside, *wild)
    try:
        set_resolv_conf(web.node, f"nameserver {OUTSIDE}\nsearch wild.example\n")
        eventually(lambda: resolve(web, "nas") == ["192.0.2.66"])
        # If its test of the domain is answered late, the agent makes it again at the next poll.
        eventually(lambda: all(resolve(web, "example.com", c) == ["192.0.2.77"] for c in LIBRARIES))
        assert len(resolve(web, "tasks.db")) == 2
    finally:
        set_resolv_conf(web.node, "nameserver 127.0.0.1\nsearch corp.example\n")
        eventually(lambda: resolve(web, "nas") == ["192.0.2.99"])


def test_a_port_that_is_taken_is_named(new_mesh):
    def take_port(node):
        node.socket("udp").bind(("0.0.0.0", PORT))

    with pytest.raises(NetworkUnavailable, match=f"dnsmasq has ended.*{PORT}"):
        new_mesh.start(1, take_port, encrypted=False)
