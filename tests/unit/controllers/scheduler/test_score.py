"""Which of the nodes that fit is chosen."""

from covey.schemas.objects.task import Restarts
from tests.support.controllers.fleet import Fleet, needing

GI = 2**30
BY_ZONE = {"spread": ["node.labels.zone"]}


def test_replicas_are_spread_before_load_is_considered(fleet):
    fleet.nodes(3)
    fleet.running("db", on="node-1", memory=6 * GI)
    fleet.running("db", on="node-2", memory=1 * GI, slot=2)
    assert [task.node for task in fleet.deploy(replicas=3)] == ["node-3", "node-2", "node-1"]


def test_services_that_reserve_nothing_still_use_every_node(fleet):
    fleet.nodes(6)
    for name in "abc":
        fleet.deploy(name, replicas=2)
    assert fleet.spread(None) == [1] * 6


def test_zones_are_evened_whatever_their_size(fleet):
    fleet.node("a", labels={"zone": "a"})
    fleet.nodes(4, labels={"zone": "b"})
    fleet.deploy(replicas=8, placement=BY_ZONE)
    assert fleet.spread() == [4, 1, 1, 1, 1]


def test_a_missing_label_is_a_value_of_its_own(fleet):
    fleet.node("a", labels={"zone": "a"})
    fleet.nodes(2)
    fleet.deploy(replicas=4, placement=BY_ZONE)
    assert fleet.spread() == [2, 1, 1]


def test_spread_works_level_by_level(fleet):
    for name in ("a1x", "a1y", "a2x", "b1x"):
        fleet.node(name, labels={"zone": name[0], "rack": name[1]})
    fleet.deploy(replicas=8, placement={"spread": ["node.labels.zone", "node.labels.rack"]})
    assert fleet.spread() == [1, 1, 2, 4]


def test_a_full_zone_overflows_into_the_others(fleet):
    fleet.node("a", memory="1Gi", labels={"zone": "a"})
    fleet.node("b", labels={"zone": "b"})
    fleet.deploy(replicas=5, task=needing(memory="1Gi"), placement=BY_ZONE)
    assert fleet.spread() == [1, 4]


def test_tasks_on_their_way_out_do_not_count_towards_spread(fleet):
    fleet.nodes(2)
    fleet.running(on="node-1", slot=7)
    for slot in (8, 9):
        fleet.retire(fleet.running(on="node-2", slot=slot))
    assert fleet.deploy()[0].node == "node-2"


def test_binpack_fills_the_fullest_node_that_fits(fleet):
    fleet.nodes(4)
    for slot, used in enumerate((7, 4, 2), start=1):
        fleet.running("db", on=f"node-{slot}", slot=slot, memory=used * GI)
    fleet.deploy(replicas=4, task=needing(memory="2Gi"), placement={"strategy": "binpack"})
    assert fleet.spread() == [0, 2, 2, 0]


def test_binpack_packs_inside_each_zone(fleet):
    for name in ("a1", "a2", "b1", "b2"):
        fleet.node(name, labels={"zone": name[0]})
    fleet.deploy(replicas=6, placement=BY_ZONE | {"strategy": "binpack"})
    assert fleet.spread() == [3, 0, 3, 0]


def test_a_node_that_the_slot_failed_on_loses_even_to_a_crowded_one(fleet):
    fleet.nodes(2)
    fleet.running(on="node-2", slot=9, memory=7 * GI)
    fleet.version()
    retry = fleet.task(slot=1, restarts=Restarts(failed_on=("node-1",)))
    clean = fleet.task(slot=2)
    assert (fleet.settled(retry).node, fleet.latest(clean).node) == ("node-2", "node-1")


def test_with_no_other_choice_the_node_that_failed_longest_ago_is_used(fleet):
    fleet.nodes(3)
    fleet.node("full", memory=0)
    fleet.version(task=needing(memory="1Gi"))
    history = ("full", "node-1", "node-3", "node-2", "node-1")
    assert fleet.settled(fleet.task(slot=1, restarts=Restarts(failed_on=history))).node == "node-3"


def test_the_same_moment_gives_the_same_placements():
    def placements():
        fleet = Fleet(seed=7)
        fleet.nodes(20)
        return fleet.deploy(replicas=30, task=needing(ports={"http": {}}))

    assert placements() == placements()
