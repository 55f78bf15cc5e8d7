"""Nodes of another store, at an emptied store and at a healthy one."""

import pytest

from covey.bus.cache.view import View
from covey.bus.crypto.sealing import ClusterIdentity
from covey.controllers.domain.alarms import strangers
from covey.schemas.objects.kinds import KINDS
from covey.schemas.objects.strangers import StrangersSpec
from tests.support.controllers.dispatcher import Agent, Rig


def another_identity(seed=None):
    return ClusterIdentity.load(ClusterIdentity.generate(seed))


def run(rig, seconds):
    rig.run(seconds * 10)
    return strangers(rig.view)


@pytest.mark.parametrize("seed", [None, "seed"])
def test_an_emptied_store_is_lost_for_as_long_as_its_nodes_try_to_join(seed):
    rig = Rig()
    rig.identity = another_identity(seed)
    rig.new_leader()
    old = Agent(rig, name="old")
    run(rig, 2)
    rig.view, rig.identity = View(KINDS.values()), another_identity(seed)
    rig.new_leader()
    lost = StrangersSpec(nodes=("old",), store_lost=True)
    assert run(rig, 2) == lost
    Agent(rig)
    assert run(rig, 10) == lost
    rig.new_leader()
    assert run(rig, 10) == lost
    rig.agents.remove(old)
    assert run(rig, 6) == StrangersSpec()


def test_strangers_at_a_store_with_nodes_are_only_listed_and_only_so_many():
    rig = Rig()
    Agent(rig)
    run(rig, 2)
    token = another_identity().join_token
    for name in ("Not\x1b[2Ja-name", *(f"stray-{number}" for number in range(110))):
        Agent(rig, token, name)
    found = run(rig, 1)
    assert not found.store_lost
    assert [name.split("-")[0] for name in found.nodes] == ["stray"] * 100
