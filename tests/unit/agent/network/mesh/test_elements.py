import random
import re

from covey.agent.network.base import Attachment, HostPort
from covey.agent.network.mesh.conntrack import may_strand, parse_flows, stale
from covey.agent.network.mesh.elements import (
    Numbers,
    attachment_elements,
    peer_elements,
    service_elements,
)
from covey.agent.network.mesh.layout import layout_of, remote_of
from covey.agent.network.mesh.ledger import Ledger, statements
from covey.agent.network.mesh.listeners import held_ports, parse_listeners
from covey.schemas.network import Member, Peer, ServiceRecord
from covey.schemas.objects.network import Backend, NetworkConfig

LAYOUT = layout_of(NetworkConfig(), "10.200.1.0/24", 1500)
NODE = "192.0.2.11"
RECORD = ServiceRecord(address="10.204.0.1", allow_from=("prod/*",), published=("53/udp",))


def member(address, ready=True, **fields):
    fields = {"published": {"53/udp": 5353}} | fields
    return Member(service="prod/db", node="n", address=address, ready=ready, **fields)


def ledger_of(*members, record=RECORD):
    ledger, numbers = Ledger(), Numbers()
    ledger.state("db", service_elements(LAYOUT, numbers, "prod/db", record, members, NODE))
    client = Attachment(uid="u", backend=Backend.MESH, namespace="prod", address="10.200.1.2")
    ledger.state("client", attachment_elements(LAYOUT, numbers, client, NODE))
    return ledger


def test_the_changes_taken_always_add_up_to_the_ledger():
    rng, ledger, stated, kernel = random.Random(1), Ledger(), {}, {}
    for _ in range(2000):
        owner = rng.choice("abc")
        keys = rng.sample("vwxyz", rng.randrange(4))
        stated[owner] = {("owners", key): rng.choice("12") for key in keys}
        ledger.state(owner, stated[owner])
        if rng.random() < 0.5:
            for name, key, old, new in ledger.take_changes():
                assert kernel.pop((name, key), None) == old != new
                kernel |= {(name, key): new} if new else {}
            lowest_last = sorted(stated, reverse=True)
            assert kernel == {k: v for each in lowest_last for k, v in stated[each].items()}


def test_no_text_from_the_table_reaches_a_rule():
    bad = '1.2.3.4 }; flush ruleset; "'
    record = ServiceRecord(address=bad, allow_from=(bad,), published=(bad, "0/tcp", "70000/tcp"))
    members = member(bad), member("8.8.8.8"), member("10.200.2.1", ports=(bad,), published={bad: 1})
    ledger, numbers = ledger_of(*members, record=record), Numbers()
    port = HostPort(host=80, container=80, protocol="tcp", address=bad)
    fields = {"namespace": bad, "service": bad, "address": "10.200.1.3", "ports": (port,)}
    task = Attachment(uid=bad, backend=Backend.MESH, **fields)
    ledger.state("task", attachment_elements(LAYOUT, numbers, task, NODE))
    remote = remote_of(LAYOUT, Peer(address=bad, subnet="10.200.2.0/24", public_key=bad), bad)
    ledger.state("peers", peer_elements(LAYOUT, [remote]))
    lines = list(statements(ledger.whole()))
    assert lines and remote.public_key is None
    for line in lines:
        assert re.fullmatch(r'add element ip covey \w+ \{( ("covey\w+"|[0-9a-f.:]+),?)+ \}', line)
    assert "8.8.8.8" not in "".join(lines)


def test_a_peer_must_have_a_subnet_of_its_own_in_the_range():
    for subnet in ("0.0.0.0/0", "192.0.2.0/24", "10.200.1.0/24", "10.200.0.0/23", "x"):
        assert remote_of(LAYOUT, Peer(address=NODE, subnet=subnet), NODE) is None


def test_a_task_that_comes_strands_no_flow_and_one_that_goes_does():
    ledger, numbers = Ledger(), Numbers()
    steps = [["10.200.2.2"], ["10.200.2.2", "10.200.1.9"], ["10.200.1.9"]]
    stranding = []
    for addresses in steps:
        members = map(member, addresses)
        ledger.state("db", service_elements(LAYOUT, numbers, "prod/db", RECORD, members, NODE))
        stranding.append(may_strand(ledger.take_changes()))
    assert stranding == [True, False, True]  # First a published port appears.


def test_which_flows_are_stale():
    ledger = ledger_of(member("10.200.2.2"), member("10.200.2.3", ready=False))

    def is_stale(head, client, dialled, backend):
        (to, port), (back, back_port) = dialled.split(":"), backend.split(":")
        [flow] = parse_flows(
            f"{head} src={client} dst={to} sport=999 dport={port} [UNREPLIED] "
            f"src={back} dst={client} sport={back_port} dport=999 mark=0 use=1\n"
        )
        return bool(stale(flow, LAYOUT, ledger, {NODE}))

    udp, opening, open_ = "udp  17 29", "tcp  6 99 SYN_SENT", "tcp  6 99 ESTABLISHED"
    task, outsider, service = "10.200.1.2", "198.51.100.2", "10.204.0.1:80"
    for head, verdicts in {udp: "-xx", opening: "-xx", open_: "--x"}.items():
        found = (is_stale(head, task, service, f"10.200.2.{n}:80") for n in (2, 3, 4))
        assert list(found) == [verdict == "x" for verdict in verdicts], head
    assert is_stale(udp, outsider, f"{NODE}:53", f"{NODE}:53")
    assert is_stale(open_, "10.200.1.7", "8.8.8.8:443", "8.8.8.8:443")
    assert not is_stale(udp, outsider, f"{NODE}:53", "10.200.2.2:5353")
    assert not is_stale(udp, task, "10.200.2.3:80", "10.200.2.3:80")
    assert not is_stale(udp, task, "8.8.8.8:53", "8.8.8.8:53")
    assert not is_stale(udp, task, "10.200.1.1:53", "10.200.1.1:7753")
    assert not is_stale(udp, outsider, f"{NODE}:54", "172.17.0.2:53")


def test_which_listeners_keep_their_port():
    def held(address):
        listeners = parse_listeners(f"udp UNCONN 0 0 {address} *:*\ntcp LISTEN 0 9 *:53 *:*\n")
        elements, faults = held_ports(listeners, ledger_of())
        return [key for _, key in elements], len(faults)

    assert held("0.0.0.0:53") == held("*:53") == held("0.0.0.0%eth0:53") == (["udp . 53"], 1)
    assert held(f"{NODE}:53") == held(f"[::ffff:{NODE}]:53") == ([f"{NODE} . udp . 53"], 1)
    assert held("127.0.0.53%lo:53") == (["127.0.0.53 . udp . 53"], 0)
    assert held("[::]:53") == held("0.0.0.0:54") == ([], 0)


def test_a_process_takes_other_nodes_connections_before_its_own_node_lists_it():
    port = HostPort(host=5432, container=5432, protocol="tcp", address=NODE)
    fields = {"namespace": "prod", "service": "prod/db", "host_network": True, "ports": (port,)}

    def delivered(**more):
        task = Attachment(uid="u", backend=Backend.MESH, **fields, **more)
        elements = attachment_elements(LAYOUT, Numbers(), task, NODE)
        return [value for (name, _), value in elements.items() if name == "ports_backends"]

    assert delivered() == [f"{NODE} . 5432"]
    assert delivered(client_only=True) == []
