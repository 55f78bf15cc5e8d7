"""Which containers share one of the Engine's networks."""

import itertools
import random

from covey.agent.network.base import Attachment
from covey.agent.network.engine.topology import Party, Topology, is_home, network_name
from covey.schemas.network import ServiceRecord

NAMESPACES = ("a", "b", "c")
KEYS = [f"{namespace}/{name}" for namespace in NAMESPACES for name in "xyz"]
JOBS = [f"{namespace}/job" for namespace in NAMESPACES]
"""They can be named in an `allowFrom`, but have no record."""
PARTIES = [*map(Party.of, KEYS + JOBS), *(Party(namespace, None) for namespace in NAMESPACES)]


def some_record(rng, key):
    clients = [*KEYS, *JOBS, *(f"{each}/*" for each in NAMESPACES)]
    entries = rng.sample(clients, rng.choice([0, 0, 1, 3]))
    own = [Party.of(key).everyone] * rng.randrange(2)
    return ServiceRecord(allow_from=(*own, *entries), networks=some_networks(rng))


def some_networks(rng):
    return tuple(sorted(rng.sample(["front", "back"], rng.choice([0, 0, 0, 1, 2]))))


def job_task(key, networks):
    fields = {"namespace": key[0], "service": key, "networks": networks}
    return Attachment(uid=key, backend="engine", **fields)


def topology_of(**allowed):
    return Topology(
        {key.replace("_", "/"): ServiceRecord(allow_from=each) for key, each in allowed.items()}
    )


def test_a_task_reaches_exactly_those_that_accept_it_whatever_came_before():
    rng = random.Random(1)
    services = {key: some_record(rng, key) for key in KEYS}
    joined = {party: set() for party in PARTIES}
    for _ in range(300):
        key = rng.choice(KEYS)
        services[key] = some_record(rng, key)
        jobs = [job_task(job, some_networks(rng)) for job in JOBS]
        topology = Topology(services, jobs)
        networks = {key: set(record.networks) for key, record in services.items()}
        networks |= {None: set(), **{job.service: set(job.networks) for job in jobs}}
        for party in PARTIES:
            joined[party] |= set(topology.segments(party))
        for party in rng.sample(PARTIES, len(PARTIES)):
            for segment in joined[party] - set(topology.segments(party)):
                present = [other for other in PARTIES if segment in joined[other]]
                if not topology.may_stay(party, segment, present):
                    joined[party].remove(segment)
        for one, other in itertools.combinations(PARTIES, 2):
            related = topology.accepts(one, other) or topology.accepts(other, one)
            related |= bool(networks[one.service] & networks[other.service])
            assert related or not joined[one] & joined[other], (one, other, services)
        for client, server in itertools.product(PARTIES, repeat=2):
            ways = {s for s in joined[client] & joined[server] if topology.admits(server, s)}
            shared = networks[client.service] & networks[server.service]
            if not (topology.accepts(server, client) or shared):
                assert not ways, (client, server, services)
            elif server.service in services:  # A job has no name to dial.
                assert topology.route(client, server) in ways, (client, server, services)
        assert all(is_home(topology.segments(party)[0]) for party in PARTIES)


def test_a_namespace_without_allow_from_is_one_network():
    topology = topology_of(a_x=("a/*",), a_y=("a/*",), b_x=("b/*",))
    assert [topology.segments(Party.of(key)) for key in ("a/x", "a/y")] == [[{"a/*"}]] * 2


def test_a_service_that_narrows_who_may_connect_keeps_its_network_where_that_harms_nobody():
    db, namespace = Party.of("a/db"), frozenset({"a/*"})
    topology = topology_of(a_db=("a/web",), a_web=("a/*",), a_vault=())
    assert topology.may_stay(db, namespace, [db, Party.of("a/web")])
    assert not topology.may_stay(db, namespace, [db, Party.of("a/vault")])


def test_services_that_all_name_one_another_need_no_firewall_and_one_network_each():
    topology = topology_of(a_db=("a/job", "a/web"), a_web=("a/db", "a/job"))
    for party in map(Party.of, ("a/db", "a/web")):
        assert topology.segments(party) == [{party.service}, {"a/db", "a/web"}]
        assert not topology.needs_firewall(party)
    assert topology.segments(Party.of("a/job")) == [{"a/*"}, {"a/db"}, {"a/web"}]


def test_only_a_task_that_calls_someone_whom_it_refuses_needs_a_firewall():
    topology = topology_of(a_db=("a/web",), a_web=("a/*",), b_api=("b/*", "c/*"), c_job=("c/*",))
    keys = "a/db", "a/web", "b/api", "c/job"
    assert [key for key in keys if topology.needs_firewall(Party.of(key))] == ["a/db", "c/job"]


def test_a_namespaces_clients_dial_a_service_at_the_address_of_its_own_host_name():
    db, topology = Party.of("a/db"), topology_of(a_db=("a/web",), a_web=("a/*",))
    assert topology.link(Party.of("a/web"), db) == topology.link(db, db) == topology.home(db)


def test_a_network_is_needed_while_a_service_would_join_it():
    pair = frozenset({"a/db", "b/web"})
    assert topology_of(a_db=("b/web",), b_web=("b/*",)).is_needed(pair)
    assert not topology_of(a_db=(), b_web=("b/*",)).is_needed(pair)
    assert not topology_of(a_db=("b/web",)).is_needed(frozenset({"b/*"}))


def test_names_tell_clusters_and_look_alikes_apart():
    segments = [frozenset({"a-b/c", "d/e"}), frozenset({"a/b-c", "d/e"}), frozenset({"a/*"})]
    assert len({network_name(scope, each) for scope in "12" for each in segments}) == 6


def test_a_shared_network_is_one_of_the_engines_however_many_join_it():
    records = (ServiceRecord(allow_from=(f"{key[0]}/*",), networks=("front",)) for key in KEYS)
    topology = Topology(dict(zip(KEYS, records, strict=True)))
    [shared] = {s for key in KEYS for s in topology.segments(Party.of(key)) if not is_home(s)}
    assert topology.is_needed(shared) and not topology_of(a_x=()).is_needed(shared)
    assert not any(topology.needs_firewall(Party.of(key)) for key in KEYS)
