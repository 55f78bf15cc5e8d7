"""The work of a decision, counted, does not grow with the fleet or the queue."""

import pytest

from covey.controllers.scheduler.place import DETAILED_SLOTS
from covey.controllers.scheduler.score import Ranking
from covey.controllers.scheduler.usage import ResourceIndex
from tests.support.controllers.fleet import needing

NODES = 400
SMALL = needing(cpu=0.1, memory="64Mi", ports={"http": {}})
RULES = [
    {},
    {"strategy": "binpack"},
    {"spread": ["node.labels.rack"]},
    {"constraints": ["node.labels.rack != 0"]},
]


@pytest.fixture
def visits(fleet, monkeypatch):
    """Every node that is read from the load order or put through the filters."""
    seen = []
    for n in range(NODES):
        fleet.node(f"node-{n:03}", labels={"rack": str(n % 10)})

    class CountedNodes(list):
        def __iter__(self):
            return (seen.append(free.node) or free for free in super().__iter__())

        def __reversed__(self):
            return (seen.append(free.node) or free for free in super().__reversed__())

    by_load = ResourceIndex.by_load
    monkeypatch.setattr(ResourceIndex, "by_load", lambda index: CountedNodes(by_load(index)))
    fits = Ranking.fits
    monkeypatch.setattr(Ranking, "fits", lambda self, n: seen.append(n) or fits(self, n))
    return seen


@pytest.mark.parametrize("rules", RULES)
def test_a_large_service_visits_a_few_nodes_per_task(fleet, visits, rules):
    fleet.deploy(replicas=2 * NODES, task=SMALL, placement=rules)
    assert 0 < len(visits) < 6 * 2 * NODES


@pytest.mark.parametrize("rules", RULES)
def test_one_more_task_visits_a_handful_of_nodes(fleet, visits, rules):
    fleet.deploy("db", replicas=NODES, task=SMALL)
    fleet.deploy(replicas=10, task=SMALL, placement=rules)
    visits.clear()
    assert fleet.settled(fleet.task(slot=11)).placement
    assert len(visits) < NODES / 10


def test_a_task_constrained_to_one_node_visits_only_that_node(fleet, visits):
    fleet.deploy(placement={"constraints": ["node.name == node-399"]})
    assert set(visits) == {"node-399"}


def test_a_global_task_visits_only_its_node(fleet, visits):
    fleet.version(mode="global", task=SMALL)
    assert fleet.settled(fleet.task(node="node-123")).placement
    assert set(visits) == {"node-123"}


def test_a_long_queue_is_neither_retried_nor_rewritten_when_free_memory_shifts(fleet, monkeypatch):
    fleet.nodes(1)
    [other] = fleet.deploy("db", task=needing(memory="1Gi"))
    fleet.deploy(replicas=1000, task=needing(memory="9Gi"))
    tries, place = [], Ranking.place
    monkeypatch.setattr(Ranking, "place", lambda *args: tries.append(1) or place(*args))
    fleet.finish(other)
    assert [task.slot for task in fleet.settle()] == list(range(1, DETAILED_SLOTS + 1))
    assert len(tries) <= 2
