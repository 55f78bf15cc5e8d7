"""What nodes find in their tables, and when, with the real controllers and sessions."""

from dataclasses import replace
from ipaddress import IPv4Network

import pytest

from covey.controllers.dispatcher import table_delivery
from covey.controllers.dispatcher.network_table import NetworkTable
from covey.controllers.domain import nodes
from covey.controllers.domain.rollouts import start
from covey.schemas import Node
from covey.schemas.objects.network import Backend
from covey.schemas.protocol import Assignment, TablePart, Update
from tests.support.agent.runs import of_a_run
from tests.support.objects import manifest
from tests.support.simulation.machine import Machine
from tests.support.simulation.network import ModelNetwork

CONTAINER = {"image": "app:1", "ports": {"http": {"container": 8000, "publish": 80}}}
KEY = "A" * 43 + "="


@pytest.fixture
def region(start_region):
    return start_region(3)


def table(region, node="node-1"):
    return region.machines[node].network.table


def members(region, node="node-1"):
    return sorted(table(region, node).members.values(), key=lambda member: member.hostnames)


def delivery(region):
    return region.leader("dispatcher").sessions.network


def spy(monkeypatch, cls, method, note):
    """A list that gains `note(...)` before each call."""
    seen, real = [], getattr(cls, method)

    def noted(*args):
        seen.append(note(*args))
        return real(*args)

    monkeypatch.setattr(cls, method, noted)
    return seen


def scale(region, replicas):
    region.request("scale", lambda v, d, m: start.scale(v, region.service(), replicas, d, m))


def idle_machine(region):
    return next(machine for machine in region.machines.values() if not region.alive(machine))


def test_every_node_learns_of_a_service_and_its_tasks(region):
    network = {"aliases": ["shop"], "allowFrom": ["proxy"]}
    region.apply(task=CONTAINER | {"network": network})
    region.apply("db")
    (db, web), record = members(region), table(region).services["default/web"]
    assert record.address and record.aliases == ("shop",)
    assert (record.allow_from, record.published) == (("default/proxy",), ("80/tcp",))
    assert (web.hostnames, web.ready, web.ports) == (("web-1",), True, None)
    assert web.published == {"80/tcp": 8000}
    assert db.address == str(IPv4Network(table(region).peers[db.node].subnet)[1])
    [task] = (task for task in region.tasks() if task.spec.service == "db")
    assert db.ports == (f"{task.placement.ports['http']}/tcp",)
    assert table(region, "node-3").whole() == table(region).whole()


def test_with_the_engine_a_published_port_leads_to_the_nodes_port(region):
    for machine in region.machines.values():
        machine.use_backend(Backend.ENGINE)
    region.apply(task=CONTAINER)
    [member], [task] = members(region), region.tasks()
    assert (member.backend, member.address) == (Backend.ENGINE, task.node)
    assert member.published == {"80/tcp": task.placement.ports["http"]}
    assert region.machines[task.node].runs[task.metadata.uid].assignment.exposed == ("http",)
    assert not table(region).peers


def test_a_published_port_is_served_throughout_a_rollout_that_renames_it(region, monkeypatch):
    region.apply(task=CONTAINER, replicas=2, endpoints={})

    def targets(*_):
        return {each.published.get("80/tcp") for each in members(region) if each.ready}

    seen = spy(monkeypatch, ModelNetwork, "take", targets)
    renamed = CONTAINER | {"ports": {"web": {"container": 9000, "publish": 80}}}
    region.apply(task=renamed, replicas=2, endpoints={})
    region.run(10)
    assert all(each and None not in each for each in seen) and targets() == {9000}


@pytest.mark.parametrize("address", ["10.9.9.9", "first", "not an address", None])
def test_a_container_counts_only_at_an_address_of_its_nodes_subnet(region, monkeypatch, address):
    attach = ModelNetwork.attach

    def elsewhere(self, template):
        claimed = str(IPv4Network(self.subnet)[1]) if address == "first" else address
        return replace(attach(self, template), address=claimed)

    monkeypatch.setattr(ModelNetwork, "attach", elsewhere)
    region.apply(task=CONTAINER)
    assert region.alive() and not members(region)


def test_a_host_name_comes_from_the_manifest(region):
    region.apply(task=CONTAINER | {"hostname": "Web{{.Task.Slot}}-{{.Node.Name}}"})
    [member] = members(region)
    assert member.hostnames == ("web-1", f"web1-{member.node}")


@pytest.mark.parametrize(
    ("key", "fault"), [(KEY, "that of node-2"), ("x" * 999, "not valid")], ids=["taken", "odd"]
)
def test_a_node_cannot_take_anothers_key(region, monkeypatch, key, fault):
    def report(name, key):
        machine = region.machines[name]
        status = replace(machine.network.status(), public_key=key)
        monkeypatch.setattr(machine.network, "status", lambda: status)
        machine.network_changed()
        region.run(1)

    report("node-2", KEY)
    report("node-1", key)
    region.new_dispatcher()
    region.run(20)
    assert [peer.public_key for _, peer in sorted(table(region).peers.items())] == [None, KEY, None]
    assert fault in region.node("node-1").network.faults[0]


def test_a_node_with_an_odd_address_is_left_out(region):
    session = region.machines["node-2"].session
    session._info = replace(session._info, address="fe80::1%nowhere")
    session.join()
    region.run(5)
    assert sorted(table(region).peers) == ["node-1", "node-3"]


def test_services_applied_together_are_known_before_either_starts(region, monkeypatch):
    def known(machine, *_):
        return {key for key, each in machine.network.table.services.items() if each.address}

    def apply_both(view, decision, moment):
        for name in ("web", "db"):
            start.apply(view, manifest(name), decision, moment)

    seen, allocator = spy(monkeypatch, Machine, "assign", known), region.leader("allocator")
    allocator.frozen_until = region.clock.time + 0.2
    region.request("apply", apply_both)
    region.run(0.2)
    allocator.catch_up()
    region.run(0.2)
    assert seen == [{"default/web", "default/db"}] * 2


@pytest.mark.parametrize("task", [{}, CONTAINER], ids=["process", "container"])
def test_off_the_mesh_only_a_container_has_its_record_sent_ahead(region, monkeypatch, task):
    for machine in region.machines.values():
        machine.use_backend(Backend.ENGINE)
    region.run(1)
    seen = spy(monkeypatch, Machine, "assign", lambda m, *_: bool(m.network.table.services))
    region.apply(task=task)
    region.run(1)
    assert seen[0] == bool(task) and len(members(region)) == 1


def test_tasks_start_without_an_allocator(region):
    region.leader("allocator").frozen_until = float("inf")
    region.apply()
    assert region.alive() and table(region).services["default/web"].address is None


def test_a_down_or_deleted_node_leaves_the_table_and_one_that_returns_is_back(region):
    region.apply(mode="global")
    region.cut("node-2")
    region.run(20)
    assert sorted(table(region).peers) == [m.node for m in members(region)] == ["node-1", "node-3"]
    region.request("delete", lambda v, d, m: nodes.remove_node(v.get(Node, "node-3"), d, m))
    region.heal()
    region.run(10)
    for name in ("node-1", "node-2"):
        assert sorted(table(region, name).peers) == ["node-1", "node-2"]
        assert [(m.node, m.ready) for m in members(region, name)] == [
            ("node-1", True),
            ("node-2", True),
        ]


def test_neither_an_outage_nor_a_new_dispatcher_takes_anything_out(region, monkeypatch):
    region.apply(mode="global", task=CONTAINER)
    before = table(region).whole()
    changes = spy(monkeypatch, ModelNetwork, "take", lambda _, change, number: change)
    region.cut()
    region.run(30)
    region.new_dispatcher()
    region.run(10)
    region.heal("node-1")
    region.run(5)
    region.heal()
    region.run(30)
    assert changes == [before] * 3


def test_a_table_in_many_parts_arrives_whole_over_a_bad_link(region, monkeypatch):
    monkeypatch.setattr(table_delivery, "_PART_BYTES", 50)
    region.apply(mode="global", task=CONTAINER)
    changes = spy(monkeypatch, ModelNetwork, "take", lambda _, change, number: change)
    region.clock.fault_rate = 0.15
    region.new_dispatcher()
    region.run(60)
    assert [change for change in changes if change.whole][:3] == [table(region).whole()] * 3


def test_a_change_is_packed_once_and_carries_only_itself(region, monkeypatch):
    region.apply(replicas=6)
    packed = spy(monkeypatch, table_delivery, "pack", lambda change: change)
    visited = spy(monkeypatch, NetworkTable, "_member", lambda _, task: task.slot)
    scale(region, 7)
    region.run(5)
    [change] = packed
    assert [each.hostnames for each in change.members.values()] == [("web-7",)]
    assert set(visited) == {7} and not (change.peers or change.services or change.whole)
    assert len(members(region, "node-3")) == 7 and not delivery(region).table._log


def test_a_large_fleet_gets_a_burst_of_changes_in_one_round(region, monkeypatch):
    monkeypatch.setattr(table_delivery, "_BATCH_FROM_NODES", 3)
    monkeypatch.setattr(table_delivery, "_QUIET_PER_NODE", 0.1)
    monkeypatch.setattr(table_delivery, "_LONGEST_PER_NODE", 0.5)
    region.apply(replicas=0)
    packed = spy(monkeypatch, table_delivery, "pack", lambda change: len(change.members))
    for replicas in range(1, 11):
        scale(region, replicas)
        region.run(0.2)
    region.run(1)
    assert packed == [8, 2] and len(members(region)) == 10


def test_an_agent_without_a_network_is_sent_nothing_and_holds_nothing_up(region, monkeypatch):
    old = region.machines["node-3"]
    old.session._feed = None
    region.run(5)

    def kind(machine, envelope):
        return machine, type(region.channel.open(None, envelope))

    seen = spy(monkeypatch, Machine, "receive", kind)
    region.apply()
    assert [machine.name for machine, each in seen if each is TablePart].count("node-3") == 0
    assert region.node("node-3").network is None and "node-3" not in table(region).peers
    assert delivery(region).settled == delivery(region).table.revision


def test_a_change_is_settled_only_once_every_live_node_has_it(region, monkeypatch):
    settled = spy(monkeypatch, ModelNetwork, "settle", lambda network, number: network)
    region.cut("node-3")
    region.apply(replicas=0)
    region.run(10)
    assert not settled
    region.run(10)
    assert len(set(settled)) == 2


def test_a_node_that_applies_nothing_is_not_awaited_for_ever_and_catches_up(region, monkeypatch):
    stuck = region.machines["node-3"].network
    monkeypatch.setattr(stuck, "_apply", lambda *_: None)
    region.apply()
    region.run(50)
    assert delivery(region).settled < delivery(region).table.revision
    region.run(15)
    assert delivery(region).settled == delivery(region).table.revision
    monkeypatch.delattr(stuck, "_apply")
    scale(region, 2)
    region.run(10)
    assert stuck.table.whole() == table(region).whole() and len(members(region)) == 2
    assert not delivery(region)._window._resends


@pytest.fixture
def stops(region, monkeypatch):
    """For each running task that is stopped: when, and which nodes still route to it."""

    def note(_, run, *cause):
        key = run.assignment.uid[:12]
        copies = {name: table(region, name).members.get(key) for name in region.machines}
        return region.clock.time, [name for name, each in copies.items() if each and each.ready]

    return spy(monkeypatch, Machine, "_stop", note)


@pytest.mark.parametrize("how", ["scale", "delete"])
def test_a_task_is_stopped_just_after_every_node_has_dropped_it(region, stops, how):
    region.apply(task=CONTAINER)
    began = region.clock.time
    if how == "scale":
        scale(region, 0)
    else:
        region.request("delete", lambda view, decision, _: decision.delete(region.service()))
    region.run(1)
    assert 0.1 < stops[0][0] - began < 0.2 and stops[0][1] == []


def test_a_silent_node_holds_a_stop_for_two_seconds(region, stops):
    region.apply(task=CONTAINER)
    silent, began = idle_machine(region), region.clock.time
    region.cut(silent.name)
    scale(region, 0)
    region.run(3)
    assert 2 < stops[0][0] - began < 2.3 and stops[0][1] == [silent.name]


def test_a_stop_that_was_ordered_between_two_dispatchers_is_held_too(region, stops):
    region.apply(task=CONTAINER)
    silent = idle_machine(region)
    region.cut(silent.name)
    region.new_dispatcher()
    scale(region, 0)
    while not region.leader("dispatcher"):
        region.run(0.1)
    region.run(0.5)
    assert not stops
    region.heal()
    silent.session.join()
    silent.network_changed()
    region.run(0.5)
    assert stops[0][1] == []


def test_a_task_that_nothing_routes_to_is_stopped_at_once(region, stops):
    for machine in region.machines.values():
        machine.use_backend(Backend.ENGINE)
    region.apply()
    began = region.clock.time
    region.cut(idle_machine(region).name)
    scale(region, 0)
    region.run(1)
    assert stops[0][0] - began < 0.1


def test_the_table_follows_the_store_after_the_dispatcher_relists(region):
    region.apply(task=CONTAINER)
    dispatcher = region.leader("dispatcher")
    dispatcher.cache.relist(region.store)
    dispatcher.on_changes(None)
    region.apply("db")
    assert [member.hostnames for member in members(region)] == [("db-1",), ("web-1",)]
    assert table(region).services["default/db"].address


def test_a_runs_task_is_assigned_only_once_its_node_has_the_table(region, monkeypatch):
    monkeypatch.setattr(table_delivery.TableDelivery, "_round_due", lambda _: float("inf"))
    region.apply(task=CONTAINER)
    machine = idle_machine(region)
    assert not machine.network.table.members
    session, seen = machine.session, []
    monkeypatch.setattr(machine, "assign", lambda *_: seen.append(members(region, machine.name)))
    names = {"uid": "u", "name": "n", "namespace": "default", "spec_key": "key"}
    assigned = (Assignment(epoch=1, version=1, run=True, **names | of_a_run()),)
    update = Update(
        session=session.id,
        number=session._applied + 1,
        assigned=assigned,
        specs={"key": manifest().spec},
        complete=True,
    )
    session.receive(delivery(region).send_ahead(machine.name, update))  # It overtakes the table.
    assert not seen
    region.run(0.5)
    assert [[member.ready for member in each] for each in seen] == [[True]]
