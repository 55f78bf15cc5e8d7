from dataclasses import replace
from ipaddress import IPv4Network

import pytest

from covey.controllers.allocator.controller import Allocator
from covey.controllers.allocator.pools import Pool
from covey.controllers.domain.rollouts import start
from covey.controllers.settings import ControllerSettings
from covey.schemas.objects.network import (
    NETWORK,
    Backend,
    NetworkPlan,
    NodeNetwork,
    NodeSubnet,
    ServiceAddress,
)
from tests.support.controllers.world import World
from tests.support.objects import manifest


class Cluster(World):
    def configure(self, **settings):
        plan = ControllerSettings.model_construct(**settings).network_plan
        self.controllers["allocator"] = Allocator(plan)
        self.resume("allocator")

    def say(self, node, backend=Backend.MESH, subnet=None):
        self.fleet.sessions[node].network = NodeNetwork(backend=backend, subnet=subnet)
        self.reconnect(node)

    def join_mesh(self):
        for node in self.fleet.sessions:
            self.say(node)
            self.say(node, subnet=self.subnets.get(node))

    def create(self, *names):
        def decide(decision):
            for name in names:
                start.apply(self.view, manifest(name, replicas=0), decision, self.moment)

        self.request(decide)

    @property
    def subnets(self):
        return {name: each.spec.subnet for name, each in self.view.all(NodeSubnet).items()}

    @property
    def addresses(self):
        return {a.metadata.name: a.spec.address for a in self.view.all(ServiceAddress).values()}

    @property
    def plan(self):
        return self.view.get(NetworkPlan, NETWORK).spec


@pytest.fixture
def cluster():
    return Cluster()


def test_a_pool_holds_only_its_own_parts():
    subnets, addresses = Pool("10.0.0.0/22", 24), Pool("10.1.0.0/29")
    assert (len(subnets), len(addresses)) == (4, 6)
    assert "10.0.3.0/24" in subnets and "10.1.0.6" in addresses
    for other in ("10.0.4.0/24", "10.0.1.0/25", "10.0.1.1/24", "10.0.1.0", "::/24", "", "a; b"):
        assert other not in subnets
    assert not any(other in addresses for other in ("10.1.0.0", "10.1.0.7", "10.1.0.1/32"))


def test_a_node_has_a_subnet_from_joining_the_mesh_until_it_is_deleted(cluster):
    cluster.say("node-1")
    cluster.say("node-2", Backend.ENGINE)
    given = cluster.subnets
    assert list(given) == ["node-1"]
    cluster.say("node-1", Backend.ENGINE)
    cluster.cut_off("node-1")
    assert cluster.subnets == given
    cluster.delete_node("node-1")
    assert not cluster.subnets


def test_nodes_keep_the_subnets_that_the_store_has_lost(cluster):
    first_choice = Pool("10.200.0.0/14", 24).choose("node-1", ())
    cluster.stopped.add("allocator")
    cluster.say("node-1")
    cluster.say("node-2", subnet=first_choice)
    cluster.say("node-3", subnet=first_choice)
    cluster.resume("allocator")
    assert cluster.subnets["node-2"] == first_choice
    assert len(set(cluster.subnets.values())) == 3


def test_services_get_addresses_only_once_a_node_is_on_the_mesh(cluster):
    cluster.say("node-1", Backend.ENGINE)
    cluster.create("web")
    assert not cluster.addresses
    states = cluster.record(lambda: (bool(cluster.subnets), bool(cluster.addresses)))
    cluster.say("node-2")
    assert cluster.addresses and (True, False) not in states


def test_a_service_that_is_made_again_gets_the_same_address(cluster):
    cluster.join_mesh()
    cluster.create("db", "web")
    before = cluster.addresses
    cluster.delete("db")
    cluster.create("cache", "db")
    assert before.items() < cluster.addresses.items()


def test_thousands_of_services_come_and_go_through_a_small_range():
    cluster = Cluster(nodes=1)
    cluster.join_mesh()
    cluster.stopped.update(name for name in cluster.controllers if name != "allocator")
    cluster.configure(service_range="10.204.0.0/24")
    for turn in range(8):
        names = [f"s{turn}-{number}" for number in range(254)]
        cluster.create(*names)
        assert len(set(cluster.addresses.values())) == 254
        assert not cluster.plan.problems
        cluster.request(lambda d, names=names: [d.delete(cluster.service(n)) for n in names])
        assert not cluster.addresses


def test_a_full_range_is_reported_and_cured_by_widening_it(cluster):
    cluster.configure(task_range="10.200.0.0/23", service_range="10.204.0.0/29")
    cluster.join_mesh()
    cluster.create(*"abcdefgh")
    assert cluster.plan.problems == (
        "No subnet is left for node-3: all 2 in 10.200.0.0/23 are taken. Widen COVEY_TASK_RANGE "
        "on the allocator, or delete nodes that are gone for good.",
        "No address is left for 2 of the services: all 6 in 10.204.0.0/29 are taken. Widen "
        "COVEY_SERVICE_RANGE on the allocator.",
    )
    cluster.delete("a")
    assert "g" in cluster.addresses
    subnets, addresses = cluster.subnets, cluster.addresses
    cluster.configure(task_range="10.200.0.0/22", service_range="10.204.0.0/28")
    assert subnets.items() < cluster.subnets.items()
    assert addresses.items() < cluster.addresses.items()
    assert not cluster.plan.problems


@pytest.mark.parametrize(
    "change",
    [{"task_range": "10.64.0.0/16"}, {"subnet_prefix": 23}, {"service_range": "10.9.0.0/16"}],
)
def test_addresses_in_use_change_only_once_the_nodes_are_cordoned(cluster, change):
    cluster.join_mesh()
    cluster.create("web")
    before, plan = (cluster.subnets, cluster.addresses), cluster.plan
    cluster.configure(network_port=7800, **change)
    cluster.set_availability("node-1", "cordoned")
    assert (cluster.subnets, cluster.addresses) == before
    assert cluster.plan.config == replace(plan.config, port=7800)
    problem, [(setting, value)] = cluster.plan.held_back, change.items()
    assert f"COVEY_{setting.upper()}={value}" in problem and "cordon node-2, node-3." in problem

    def overlap():
        subnets = [IPv4Network(each) for each in cluster.subnets.values()]
        return any(a.overlaps(b) for at, a in enumerate(subnets) for b in subnets[:at])

    overlaps = cluster.record(overlap)
    cluster.set_availability("node-2", "cordoned")
    cluster.drain("node-3")
    wanted = ControllerSettings.model_construct(network_port=7800, **change).network_plan
    assert cluster.plan == wanted and not any(overlaps)
    subnets = Pool(wanted.config.task_range, wanted.subnet_prefix)
    assert [subnet in subnets for subnet in cluster.subnets.values()] == [True] * 3
    assert cluster.addresses["web"] in Pool(wanted.config.service_range)
