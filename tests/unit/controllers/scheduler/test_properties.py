"""Random histories, checked against a scheduler that searches every node."""

from collections import Counter
from random import Random

import pytest

from covey.controllers.scheduler.controller import INDEXES
from covey.controllers.scheduler.usage import ResourceIndex
from covey.schemas import Availability, Desired, Node, NodeState, ServiceVersion, Task
from covey.schemas.manifest.constraints import attribute_of, unmet_constraint
from covey.schemas.objects.task import Restarts
from tests.support.controllers.fleet import Fleet, needing

SERVICES = ("a", "b", "c", "d", "daemon")
NAMES = [f"node-{n}" for n in range(24)]


def loads(node, on_node, extra=(0, 0, 0)):
    size = node.status.capacity
    held = [(round(p.cpu * 1000), p.memory, p.disk) for p in (t.placement for t in on_node)]
    totals = map(sum, zip(extra, *held, strict=True))
    return [
        n / limit
        for n, limit in zip(totals, (size.cpu * 1000, size.memory, size.disk), strict=True)
    ]


def fits(task, spec, node, holders):
    on_node = [other for other in holders if other.node == node.metadata.name]
    siblings = [other for other in on_node if other.spec.service == task.spec.service]
    asked = (round(spec.task.resources.cpu * 1000), spec.task.resources.memory, spec.task.disk)
    taken = {port for other in on_node for port in other.placement.host_ports()}
    return (
        node.open
        and task.spec.node in (None, node.metadata.name)
        and spec.task.driver in node.status.drivers
        and not unmet_constraint(node, spec.placement.constraints)
        and max(loads(node, on_node, asked)) <= 1
        and not any((port.host, port.protocol) in taken for port in spec.task.ports.values())
        and len(siblings) < (spec.placement.max_per_node or 1000)
        and not any(other.slot == task.slot and not other.wanted for other in siblings)
    )


def rank(task, spec, node, holders, nodes):
    name = node.metadata.name
    if task.spec.restarts and name in task.spec.restarts.failed_on:
        return (1, task.spec.restarts.failed_on.index(name))
    peers = [
        nodes[other.node]
        for other in holders
        if other.spec.service == task.spec.service and other.wanted and other.node in nodes
    ]
    counts = []
    for attribute in spec.placement.spread:
        peers = [p for p in peers if attribute_of(p, attribute) == attribute_of(node, attribute)]
        counts.append(len(peers))
    on_node = [other for other in holders if other.node == name]
    load = max(loads(node, on_node))
    if spec.placement.strategy == "binpack":
        return (0, *counts, -load, -len(on_node))
    return (0, *counts, sum(peer is node for peer in peers), load, len(on_node))


def ranks(fleet, task, holders):
    spec, nodes = fleet.view.get(ServiceVersion, task.version_key).spec, fleet.view.all(Node)
    return {
        name: rank(task, spec, node, holders, nodes)
        for name, node in nodes.items()
        if fits(task, spec, node, holders)
    }


def random_service(fleet, random, service):
    pick = random.choice
    ports = [{}, {"any": {}}, {"any": {}, "dns": {"host": 53, "protocol": pick(["tcp", "udp"])}}]
    task = needing(pick(ports), pick([0, "40Gi"]), cpu=pick([0, 0.1, 1.3]), memory=pick([0, "3Gi"]))
    rules = {
        "constraints": pick([[], [], ["node.labels.zone != a"], ["node.labels.rack == 1"]]),
        "spread": pick([[], ["node.labels.zone"], ["node.labels.zone", "node.labels.rack"]]),
        "strategy": pick(["spread", "spread", "binpack"]),
        "maxPerNode": pick([None, None, 2]),
    }
    fleet.version(service, task=task, placement=rules)


def random_node(fleet, random, name):
    labels = {"zone": random.choice("abb-"), "rack": random.choice("12-")}
    labels = {label: value for label, value in labels.items() if value != "-"}
    size = 1 + NAMES.index(name) % 3
    fleet.node(
        name, cpu=2 * size, memory=f"{4 * size}Gi", labels=labels, address=random.choice("xy")
    )


def disturb(fleet, random):
    nodes = list(fleet.view.all(Node).values())
    tasks = [task for task in fleet.view.all(Task).values() if not task.finished]
    match random.randrange(10):
        case 0 | 1:
            random_node(fleet, random, random.choice(NAMES))
        case 2 if nodes:
            node = random.choice(nodes)
            random.choice(
                [
                    lambda: fleet.delete(node),
                    lambda: fleet.edit(node, "status", state=NodeState.DOWN),
                    lambda: fleet.edit(node, "status", drivers=()),
                    lambda: fleet.edit(node, "spec", availability=Availability.CORDONED),
                ]
            )()
        case 3 | 4 | 5 | 6:
            for task in random.sample(tasks, min(3, len(tasks))):
                random.choice([fleet.retire, fleet.retire, fleet.finish, fleet.delete])(task)
        case _:
            service = random.choice(SERVICES)
            for slot in random.sample(range(1, 16), random.randint(1, 12)):
                if service == "daemon":
                    fleet.task(service, node=NAMES[slot])
                else:
                    failed_on = tuple(random.sample(NAMES, random.choice([0, 0, 3, 24])))
                    fleet.task(service, slot=slot, restarts=Restarts(failed_on=failed_on))


def indexes(fleet):
    fleet.view.index(ResourceIndex).by_load()
    return [vars(fleet.view.index(shape)) for shape in INDEXES]


@pytest.mark.parametrize("seed", range(30))
def test_every_choice_is_the_best_and_only_what_fits_nowhere_waits(seed):
    random, fleet = Random(seed), Fleet(seed)
    for service in SERVICES:
        random_service(fleet, random, service)
    for name in random.sample(NAMES, random.choice([1, 3, 24, 24])):
        random_node(fleet, random, name)

    for _ in range(25):
        for _ in range(random.randint(1, 3)):
            disturb(fleet, random)
        holders = fleet.holders()
        for task in fleet.settle():
            if task.placement:
                found = ranks(fleet, task, holders)
                assert found[task.node] == min(found.values())
                holders.append(task)

        ports = Counter((t.node, port) for t in holders for port in t.placement.host_ports())
        assert set(ports.values()) <= {1}
        for task in fleet.view.all(Task).values():
            if not task.placement and not task.finished:
                assert task.spec.desired is Desired.RUNNING
                assert task.status.cause and task.status.reason.endswith(".")
                assert not ranks(fleet, task, holders)

    followed = indexes(fleet)
    fleet.restart()
    assert indexes(fleet) == followed
    assert not [task for task in fleet.settle() if task.placement]
    fleet.restart()
    assert fleet.settle() == []
