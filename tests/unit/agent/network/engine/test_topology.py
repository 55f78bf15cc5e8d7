"""Which containers share one of the Engine's networks."""

import itertools
import random

from covey.agent.network.engine.topology import Party, Topology, is_home, network_name
from covey.schemas.network import ServiceRecord

NAMESPACES = ("a", "b", "c")
KEYS = [f"{namespace}/{name}" for namespace in NAMESPACES for name in "xyz"]
PARTIES = [*map(Party.of, KEYS), *(Party(namespace, None) for namespace in NAMESPACES)]


def some_record(rng, key):
    entries = rng.sample([*KEYS, *(f"{each}/*" for each in NAMESPACES)], rng.choice([0, 0, 1, 3]))
    own = [Party.of(key).everyone] * rng.randrange(2)
    return ServiceRecord(allow_from=(*own, *entries))


def topology_of(**allowed):
    return Topology(
        {key.replace("_", "/"): ServiceRecord(allow_from=each) for key, each in allowed.items()}
    )


def test_two_tasks_meet_exactly_when_one_accepts_the_other_whatever_came_before():
    rng = random.Random(1)
    services = {key: some_record(rng, key) for key in KEYS}
    joined = {party: set() for party in PARTIES}
    for _ in range(300):
        key = rng.choice(KEYS)
        services[key] = some_record(rng, key)
        topology = Topology(services)
        for party in PARTIES:
            joined[party] |= set(topology.segments(party))
        for party in rng.sample(PARTIES, len(PARTIES)):
            for segment in joined[party] - set(topology.segments(party)):
                present = [other for other in PARTIES if segment in joined[other]]
                if not topology.may_stay(party, segment, present):
                    joined[party].remove(segment)
        for one, other in itertools.combinations(PARTIES, 2):
            related = topology.accepts(one, other) or topology.accepts(other, one)
            assert bool(joined[one] & joined[other]) == related, (one, other, services)
            link = topology.link(one, other)
            assert link == topology.link(other, one)
            assert not related or link in joined[one] & joined[other]
        assert all(is_home(topology.segments(party)[0]) for party in PARTIES)


def test_a_namespace_without_allow_from_is_one_network():
    topology = topology_of(a_x=("a/*",), a_y=("a/*",), b_x=("b/*",))
    assert [topology.segments(Party.of(key)) for key in ("a/x", "a/y")] == [[{"a/*"}]] * 2


def test_a_service_that_narrows_who_may_connect_keeps_its_network_where_that_harms_nobody():
    db, namespace = Party.of("a/db"), frozenset({"a/*"})
    topology = topology_of(a_db=("a/web",), a_web=("a/*",), a_vault=())
    assert topology.may_stay(db, namespace, [db, Party.of("a/web")])
    assert not topology.may_stay(db, namespace, [db, Party.of("a/vault")])


def test_a_network_is_needed_while_a_service_would_join_it():
    pair = frozenset({"a/db", "b/web"})
    assert topology_of(a_db=("b/web",), b_web=("b/*",)).is_needed(pair)
    assert not topology_of(a_db=(), b_web=("b/*",)).is_needed(pair)
    assert not topology_of(a_db=("b/web",)).is_needed(frozenset({"b/*"}))


def test_names_tell_clusters_and_look_alikes_apart():
    segments = [frozenset({"a-b/c", "d/e"}), frozenset({"a/b-c", "d/e"}), frozenset({"a/*"})]
    assert len({network_name(scope, each) for scope in "12" for each in segments}) == 6
