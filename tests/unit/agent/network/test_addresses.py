"""Which address a node's next container gets."""

import random

from covey.agent.network.addresses import AddressPool
from covey.schemas.network import Member, TableChange

SMALL = "10.200.1.0/29"
ADDRESSES = [f"10.200.1.{last}" for last in range(2, 7)]


def member(address, node="here"):
    return Member(service="default/web", node=node, address=address)


def filled():
    pool = AddressPool("here")
    for expected in ADDRESSES:
        assert pool.next_in(SMALL) == expected
        pool.hold(expected)
    assert pool.is_full(SMALL)
    return pool


def test_the_least_recently_freed_address_is_reused_first_and_an_unused_one_before_it():
    pool = AddressPool("here", ["10.200.1.3", "10.200.9.2", "10.200.1.2"])
    pool.settled, given = 1, []
    while address := pool.next_in(SMALL):
        pool.hold(address)
        given.append(address)
    assert given == [*ADDRESSES[2:], "10.200.1.3", "10.200.1.2"]


def test_an_address_waits_until_every_node_has_dropped_its_member():
    pool, address = filled(), ADDRESSES[1]
    pool.follow(TableChange(members={"a": member(address)}), 1)
    pool.free(address)
    pool.settled = 1
    assert not pool.is_full(SMALL)
    assert pool.next_in(SMALL) is None
    pool.follow(TableChange(whole=True), 2)
    assert pool.next_in(SMALL) is None
    pool.settled = 2
    assert pool.next_in(SMALL) == address


def test_an_address_that_the_table_lists_is_not_given_though_its_record_is_lost():
    pool = AddressPool("here")
    members = {"a": member(ADDRESSES[0]), "b": member(ADDRESSES[1], node="there")}
    pool.follow(TableChange(members=members), 1)
    assert pool.next_in(SMALL) == ADDRESSES[1]


def test_no_address_is_given_while_a_node_may_send_to_it_and_none_leaks():
    rng, pool, held, tables = random.Random(1), AddressPool("here"), set(), [{}]
    for step in range(3000):
        if rng.random() < 0.5 and (address := pool.next_in(SMALL)):
            assert address not in held
            assert all(address not in table for table in tables[pool.settled :])
            pool.hold(address)
            held.add(address)
        elif held and rng.random() < 0.5:
            pool.free(address := rng.choice(sorted(held)))
            held.remove(address)
        if step % 3 == 0:
            tables.append({address: member(address) for address in held})
            pool.follow(TableChange(members=tables[-1], whole=True), len(tables) - 1)
            pool.settled = rng.randint(pool.settled, len(tables) - 1)
    pool.follow(TableChange(whole=True), len(tables))
    pool.settled = len(tables)
    while address := pool.next_in(SMALL):
        pool.hold(address)
    assert pool.is_full(SMALL)
