"""Services that all accept one another, as those of a Compose file with several networks do."""

import itertools
import random
from ipaddress import IPv4Network

import pytest

from covey.agent.network.engine.cliques import cover
from covey.agent.network.engine.retired import RetiredGroups
from covey.agent.network.engine.snapshot import Container, Network, Snapshot
from covey.agent.network.engine.topology import Party, Topology, is_group
from covey.schemas.network import ServiceRecord

SUBNET = IPv4Network("172.18.0.0/22")
JOB = "a/job"


def records(file):
    """From the networks of each service. One that shares a network with all is open."""
    found = {}
    for key in file.keys() - {JOB}:
        peers = {other for other in file if set(file[other]) & set(file[key])}
        allowed = ["a/*"] if peers == file.keys() else sorted(peers - {key})
        found[key] = ServiceRecord(allow_from=tuple(allowed))
    return dict(sorted(found.items()))


def some_networks(rng):
    return rng.sample("fbm", rng.choice([1, 1, 1, 2]))


def related(topology, one, other):
    return topology.accepts(one, other) or topology.accepts(other, one)


class Engine:
    """Each service has one container and an agent of its own, with a table of any age."""

    def __init__(self, services):
        self.services, self.seen, self.ids = dict(services), Snapshot(), itertools.count()
        self.retired, self.tables = {}, {}
        for key in [*services, JOB]:
            self.start(key)

    def start(self, key, topology=None):
        self.stop(key)
        self.seen.containers[key] = Container(str(next(self.ids)), Party.of(key), "1", True)
        self.place(key, topology, new=True)

    def stop(self, key):
        if container := self.seen.containers.pop(key, None):
            for network in self.seen.networks.values():
                network.addresses.pop(container.id, None)

    def place(self, key, topology=None, new=False):
        topology = self.tables[key] = topology or Topology(dict(self.services))
        (id, party, *_), seen = self.seen.containers[key], self.seen
        retired = self.retired.setdefault(key, RetiredGroups())
        retired.update(topology, seen)
        inherited = retired.inherited(party, topology, seen) if new else []
        for segment in [*topology.segments(party), *inherited]:
            seen.networks.setdefault(segment, Network("", "", SUBNET)).addresses[id] = id
        for segment in retired.unwanted(party, id, topology, seen):
            del seen.networks[segment].addresses[id]
        # Whatever the other agents know, it is with nobody whom its own table forbids.
        for segment in filter(is_group, self.on(key)):
            for other in seen.parties_on(segment):
                assert related(topology, party, other)
                assert topology.accepts(party, other) or not topology.admits(party, segment)

    def settle(self):
        for key in list(self.seen.containers):
            self.place(key)

    def on(self, key):
        return set(self.seen.segments_of(self.seen.containers[key].id))

    def routes(self):
        topology, keys = Topology(self.services), itertools.permutations(self.seen.containers, 2)
        return {pair: way for pair in keys if (way := topology.route(*map(Party.of, pair)))}

    def check_exact(self):
        topology, routes = Topology(self.services), self.routes()
        for pair in itertools.permutations(self.seen.containers, 2):
            (client, server), shared = map(Party.of, pair), self.on(pair[0]) & self.on(pair[1])
            assert not shared or related(topology, client, server), pair
            ways = {segment for segment in shared if topology.admits(server, segment)}
            if not topology.accepts(server, client):
                assert not ways, pair
            elif pair[1] != JOB:
                assert routes[pair] in ways, pair


@pytest.mark.parametrize("seed", range(8))
def test_adding_and_pruning_services_cuts_no_connection_between_the_others(seed):
    rng, keys = random.Random(seed), [f"a/s{n}" for n in range(9)]
    file = {key: some_networks(rng) for key in [JOB, *keys[:6]]}
    engine, connections = Engine(records(file)), set()
    for _ in range(8):
        connections |= {item for item in engine.routes().items() if item[0][1] != JOB}
        key = rng.choice(keys)
        if not file.pop(key, None):
            file[key] = some_networks(rng)
        connections = {each for each in connections if key not in each[0]}
        updates = list(records(file).items())
        for name, record in rng.sample(updates, len(updates)):  # One at a time, as in an apply.
            engine.services[name] = record
            if name not in engine.seen.containers:
                engine.start(name)
            for other in rng.sample(list(engine.seen.containers), 2):
                engine.place(other)
        if key not in file:
            del engine.services[key]
            engine.place(rng.choice(list(file)))
            engine.stop(key)
        engine.settle()
        engine.check_exact()
        for (client, server), way in connections:
            assert way in engine.on(client) & engine.on(server), (client, server, way)


@pytest.mark.parametrize("seed", range(4))
def test_an_agent_with_an_older_table_never_joins_a_service_that_has_left_its_group(seed):
    rng, keys = random.Random(seed), [f"a/s{n}" for n in range(7)]

    def some_record():
        return ServiceRecord(allow_from=(*rng.sample([*keys, JOB], rng.choice([3, 7, 7, 8])),))

    engine = Engine({key: some_record() for key in keys})
    for step in range(60):
        engine.services[rng.choice(keys)] = some_record()
        for key in rng.sample(keys, 2):
            rng.choice([engine.place, engine.start])(key)
        stale = rng.choice(keys)
        engine.start(stale, engine.tables[stale])
        for pair in itertools.permutations(keys, 2):
            if any(map(is_group, engine.on(pair[0]) & engine.on(pair[1]))):
                assert related(engine.tables[pair[0]], *map(Party.of, pair))
        if step % 10 == 0:
            engine.settle()
            engine.check_exact()


def test_a_new_task_joins_its_groups_old_network_until_all_that_knew_it_are_replaced():
    file = {"a/proxy": "f", "a/db": "b", "a/web": "b", "a/worker": "b"}
    engine, old = Engine(records(file)), frozenset({"a/db", "a/web", "a/worker"})
    engine.services = records(file | {"a/cache": "b"})
    engine.start("a/cache")
    engine.settle()
    for key in ("a/db", "a/web"):
        engine.start(key)
        assert old in engine.on(key)
    for key in ("a/worker", "a/db", "a/web"):
        engine.start(key)
    assert not engine.seen.networks[old].addresses


@pytest.mark.parametrize("size", [8, 20, 60])
def test_three_networks_of_a_file_are_a_few_groups_however_many_services_it_has(size):
    rng = random.Random(size)
    services = records({f"a/s{n}": some_networks(rng) for n in range(size)})
    topology = Topology(services)
    segments = {each for key in services for each in topology.segments(Party.of(key))}
    assert 0 < sum(map(is_group, segments)) <= 6
    assert len(segments) <= 2 * size + 7


def test_a_cover_has_only_cliques_and_does_not_depend_on_the_order_of_the_table():
    rng = random.Random(1)
    for _ in range(100):
        density = rng.random()
        edges = {pair for pair in itertools.combinations("abcdefgh", 2) if rng.random() < density}
        edges |= {(other, one) for one, other in edges}
        graph = {key: {other for one, other in edges if one == key} for key in "abcdefgh"}
        cliques = cover(graph)
        assert cliques.keys() == edges and cliques == cover(dict(reversed(graph.items())))
        for edge, clique in cliques.items():
            assert edge in set(itertools.permutations(clique, 2)) <= edges
        for key, others in graph.items():
            assert sum(key in each for each in set(cliques.values())) <= len(others)
