"""The network's alarms, metrics and diagnosis, for made-up fleets."""

import random
from dataclasses import replace

import pytest

from covey.api.network_metrics import network_families
from covey.bus.cache.view import View
from covey.cli.output.network import check_lines
from covey.controllers.domain.network_health.alarms import network_alarms
from covey.controllers.domain.network_health.diagnosis import Answers, diagnose
from covey.controllers.domain.network_health.fleet import Fleet
from covey.schemas import Metadata, Node, NodeState, Task
from covey.schemas.api.network import MOST_PEERS_NAMED, NodeCheck
from covey.schemas.objects.kinds import KINDS
from covey.schemas.objects.network import (
    NETWORK,
    NetworkConfig,
    NetworkPlan,
    NetworkPlanSpec,
    NodeNetwork,
    TaskNetwork,
)
from tests.support.controllers.metrics import value
from tests.support.objects import START, node

MESH = NodeNetwork(backend="mesh", subnet="10.200.1.0/24", mtu=1370, wireguard="kernel")
ENGINE = NodeNetwork(backend="engine")
LACKING = replace(ENGINE, problem="nft is missing: run `apt install nftables`")


def fleet_of(*networks, address=None, down=(), **plan):
    """Its nodes are n0, n1 and so on."""
    view = View(KINDS.values())
    for number, network in enumerate(networks):
        made = node(f"n{number}", address=address)
        state = NodeState.DOWN if made.metadata.name in down else NodeState.READY
        status = replace(made.status, network=network, state=state)
        view.put(Node, made.metadata.name, replace(made, status=status))
    spec = NetworkPlanSpec(**{"config": NetworkConfig()} | plan)
    metadata = Metadata(name=NETWORK, uid="plan", created_at=START)
    view.put(NetworkPlan, NETWORK, NetworkPlan(metadata=metadata, spec=spec))
    return view


def check(view, carries=lambda sender, receiver: 1500, *, named=(), unsent=None, dead=()):
    """`carries` gives the largest packet that passes from one node to another."""
    fleet, chance = Fleet.of(view), random.Random(1)
    pings, paths = Answers(), Answers()
    for name in named or fleet.mesh:
        sizes = {p: min(carries(name, p), carries(p, name)) for p in fleet.mesh if p != name}
        failed = [peer for peer, size in sizes.items() if size < 1500]
        chance.shuffle(failed)
        if name in dead:
            pings.missing[name] = "its agent did not answer"
            continue
        pings.given[name] = NodeCheck(
            check="c",
            pinged=len(sizes),
            failed=len(failed),
            silent=[peer for peer in failed if not sizes[peer]][:MOST_PEERS_NAMED],
            small_only=[peer for peer in failed if sizes[peer]][:MOST_PEERS_NAMED],
        )
    for name, peers in pings.paths_to_try(fleet).items():
        assert len(peers) <= 4
        heard = {peer: size for peer in peers if (size := carries(peer, name))}
        failures = {peer: why for peer, why in (unsent or {}).items() if peer in peers}
        paths.given[name] = NodeCheck(check="c", heard=heard, unsent=failures)
    return diagnose(fleet, named, pings, paths)


def only_finding(report):
    [finding] = report.findings
    assert report.healthy == finding.warning
    return finding


def test_a_working_mesh_says_so_and_how_it_is_encrypted():
    assert list(check_lines(check(fleet_of(MESH, MESH, MESH)))) == [
        "All is well. 3 pairs of nodes passed small and full-size packets (MTU 1370). "
        "Traffic between nodes is encrypted by the kernel's WireGuard."
    ]
    mixed = check(fleet_of(MESH, replace(MESH, wireguard="wireguard-go")))
    assert "WireGuard on 1 of them and wireguard-go on 1 of them" in mixed.summary
    plain = check(fleet_of(MESH, MESH, config=NetworkConfig(encrypted=False)))
    assert plain.summary.endswith("is not encrypted.")
    assert check(fleet_of(*[MESH] * 5), named=["n1", "n2"]).pairs == 7


@pytest.mark.parametrize("size", [3, 200])
@pytest.mark.parametrize(
    ("way", "carries"),
    [
        ("into", lambda _, receiver: 1500 * (receiver != "n1")),
        ("out of", lambda sender, _: 1500 * (sender != "n1")),
        ("into and out of", lambda *ends: 1500 * ("n1" not in ends)),
    ],
)
def test_a_blocked_node_is_one_finding_with_the_direction(size, way, carries):
    report = check(fleet_of(*[MESH] * size), carries)
    finding = only_finding(report)
    assert finding.message.startswith(f"UDP port 7710 is blocked {way} n1 (n1.test),")
    assert (finding.nodes, report.failed_pairs) == (("n1",), size - 1)


def test_a_port_that_is_blocked_everywhere_is_one_short_finding():
    report = check(fleet_of(*[MESH] * 200), lambda *_: 0)
    assert "blocked into n0" in only_finding(report).message
    assert "At least" in report.summary
    assert len("".join(check_lines(report))) < 500


def test_two_causes_are_told_apart():
    def carries(sender, receiver):
        return 0 if receiver == "n1" else 1400 if "n4" in (sender, receiver) else 1500

    blocked, mtu = check(fleet_of(*[MESH] * 6), carries).findings
    assert (blocked.cause, blocked.nodes) == ("port-blocked", ("n1",))
    assert (mtu.cause, mtu.nodes) == ("mtu", ("n4",))
    assert "COVEY_NETWORK_MTU=1400 on n4" in mtu.cure


def test_a_path_too_small_for_the_setting_is_not_cured_by_it():
    assert "at least 1280" in only_finding(check(fleet_of(MESH, MESH), lambda *_: 1000)).cure


@pytest.mark.parametrize(
    ("why", "words"), [("unresolved", "does not resolve"), ("loopback", "is loopback")]
)
def test_a_wrong_address_is_not_taken_for_a_blocked_port(why, words):
    report = check(fleet_of(*[MESH] * 3), lambda _, to: 1500 * (to != "n2"), unsent={"n2": why})
    message = f"n2 (n2.test) cannot be reached from n0, n1: the address {words}."
    assert only_finding(report).message == message


def test_a_machine_that_has_just_died_is_not_taken_for_a_blocked_port():
    report = check(fleet_of(*[MESH] * 3), lambda *ends: 1500 * ("n2" not in ends), dead=["n2"])
    assert "check that the machine is up" in only_finding(report).cure
    assert "Check the agent" in only_finding(check(fleet_of(MESH, MESH), dead=["n1"])).cure


def test_a_node_that_is_down_fails_the_check_only_if_it_was_asked_about():
    view = fleet_of(MESH, replace(MESH, unreachable=("n2",)), MESH, down=["n2"])
    assert only_finding(check(view)).warning
    assert not diagnose(Fleet.of(view), ["n2"], Answers(), Answers()).healthy
    assert network_alarms(view) == []


@pytest.mark.parametrize(
    ("view", "alarms", "causes", "healthy"),
    [
        (fleet_of(MESH, LACKING, LACKING), ["off-mesh"], ["off-mesh"], False),
        (fleet_of(LACKING, LACKING), ["off-mesh"], ["off-mesh"], False),
        (fleet_of(LACKING, ENGINE), ["no-mesh"], ["off-mesh"], True),
        (fleet_of(LACKING), ["no-mesh"], ["off-mesh"], True),
        (fleet_of(MESH, LACKING, address="10.0.0.1"), ["no-mesh"], ["off-mesh"], True),
        (fleet_of(MESH, LACKING, down=["n1"]), [], ["node-down"], True),
        (fleet_of(MESH, ENGINE), [], ["off-mesh"], True),
        (fleet_of(ENGINE, ENGINE, address="127.0.0.1"), [], [], True),
        (fleet_of(), [], [], True),
    ],
)
def test_a_node_off_the_mesh_fails_only_beside_another_that_wants_it(view, alarms, causes, healthy):
    raised, report = network_alarms(view), check(view)
    assert [alarm.type for alarm in raised] == alarms
    assert all("apt install nftables" in alarm.message for alarm in raised)
    assert [finding.cause for finding in report.findings] == causes
    assert report.healthy == healthy == (not any(alarm.unhealthy for alarm in raised))


def test_an_old_agent_a_fault_and_a_full_range_fail_the_check_and_the_last_two_fail_status():
    held = replace(MESH, faults=("A program holds port 80/tcp",))
    view = fleet_of(held, held, None, problems=("No address is left.",))
    assert [(f.cause, f.nodes, f.warning) for f in check(view).findings] == [
        ("node-fault", ("n0", "n1"), False),
        ("range", (), False),
        ("old-agent", ("n2",), False),
    ]
    raised = network_alarms(view)
    assert [(a.type, a.unhealthy) for a in raised] == [
        ("network-fault", True),
        ("address-range", True),
    ]


def under_covey_dev(view):
    for name, each in list(view.all(Node).items()):
        view.put(Node, name, replace(each, status=replace(each.status, best_effort=True)))
    return view


@pytest.mark.parametrize(
    "view",
    [
        fleet_of(MESH, replace(MESH, warnings=("A route overlaps the range",))),
        fleet_of(MESH, MESH, held_back="The allocator has not applied it."),
        fleet_of(ENGINE, problems=("No address is left.",)),
        under_covey_dev(fleet_of(replace(ENGINE, faults=("Port 80/tcp is not open",)))),
    ],
)
def test_what_stops_no_traffic_is_only_a_warning(view):
    assert [(a.type, a.unhealthy) for a in network_alarms(view)] == [("network-warning", False)]
    assert only_finding(check(view)).warning


def test_a_port_that_a_real_node_off_the_mesh_cannot_open_fails_status():
    [alarm] = network_alarms(fleet_of(replace(ENGINE, faults=("Port 80/tcp is not open",))))
    assert alarm.unhealthy


def test_a_node_that_is_cut_off_is_one_alarm_and_the_worst_in_the_metrics():
    others = [replace(MESH, unreachable=("n0",))] * 99
    view = fleet_of(replace(MESH, unreachable=("n1", "n2", "gone")), *others)
    [alarm] = network_alarms(view)
    assert (alarm.node, alarm.unhealthy) == ("n0", True)
    assert "and 94 more" in alarm.message
    samples = {(n, *labels): v for n, _, _, each in network_families(view) for labels, v in each}
    assert samples["covey_node_unreachable_peers", "n0"] == 99
    assert samples["covey_node_unreachable_peers", "n7"] == 1
    assert samples["covey_network_nodes", "mesh"] == 100
    assert samples["covey_network_condition", "unreachable"] == 1
    assert samples["covey_network_allocations", "subnets", "free"] == 1024


def test_tasks_are_counted_by_whether_they_have_joined(world):
    world.deploy(replicas=3)
    joined = TaskNetwork(backend="mesh", address="10.200.1.2")
    for slot, network in ((1, joined), (2, None), (3, None)):
        task = world.task(slot)
        changed = replace(task, status=replace(task.status, network=network))
        world.view.put(Task, task.metadata.key, changed)
    assert value(world, "covey_network_unjoined_tasks") == 2
    assert value(world, "covey_node_task_addresses", node=world.task(1).node, state="used") == 1


def test_many_different_faults_stay_short():
    view = fleet_of(*(replace(MESH, faults=(f"fault {number}",)) for number in range(100)))
    assert len(network_alarms(view)) == 6
    assert len(list(check_lines(check(view)))) == 12


def test_why_mentions_only_what_concerns_the_service(world):
    world.deploy(task={"ports": {"http": {"publish": 80}}})
    world.deploy("other", task={"ports": {"http": {"publish": 8080}}})
    own = world.task(1).node
    first, second = sorted(world.view.all(Node).keys() - {own})

    world.deploy("private", replicas=0)

    def told(service="web", **networks):
        for name, each in list(world.view.all(Node).items()):
            status = replace(each.status, network=replace(MESH, **networks.get(name, {})))
            world.view.put(Node, name, replace(each, status=status))
        return [alarm.type for alarm in network_alarms(world.view, world.service(service))]

    assert told(**{first: {"unreachable": (second,), "warnings": ("a route overlaps",)}}) == []
    assert told(**{first: {"faults": ("its firewall drops",)}}) == ["network-fault"]
    assert told("private", **{first: {"faults": ("its firewall drops",)}}) == []
    assert told(**{first: {"unreachable": (own,)}}) == ["unreachable"]
    assert told(**{own: {"faults": ("dnsmasq ended",)}}) == ["network-fault"]
    assert told(**{first: {"faults": ("80/tcp is held",)}}) == ["network-fault"]
    assert told(**{own: {"faults": ("8080/tcp is held",)}}) == []
