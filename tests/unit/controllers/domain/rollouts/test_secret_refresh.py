"""What a changed secret does to services, with the real controllers on a simulated clock."""

from dataclasses import replace

import pytest

from covey.controllers.reaper import VERSION_HISTORY
from covey.schemas import Metadata
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.secrets import HELD_KEYS, ContentRevision, HeldKeys, HeldKeysSpec
from tests.support.controllers.regions import Regions
from tests.support.controllers.secrets import in_use, propose, set_secret, uids, uses
from tests.support.controllers.world import World


def test_exactly_the_services_that_use_it_roll_at_their_own_pace():
    world = World()
    set_secret(world), set_secret(world, "other")
    world.deploy("web", replicas=3, task=uses("db"))
    world.deploy("side", task={"sidecars": {"proxy": {"command": ["sleep"]} | uses("db")}})
    world.deploy("bystander", task=uses("other"))
    web, bystander = uids(world, "web"), uids(world, "bystander")
    serving = world.record(lambda: sum(task.serving for task in world.tasks("web")))
    new = set_secret(world)
    world.wait("1m")
    assert in_use(world, "web") == in_use(world, "side") == {new}
    assert uids(world, "web").isdisjoint(web)
    assert min(serving) == 2
    assert uids(world, "bystander") == bystander


def test_a_value_that_fails_is_rolled_back_and_tried_again_by_an_apply_but_not_by_another_secret():
    world = World()
    good, _ = set_secret(world), set_secret(world, "other")
    world.deploy(replicas=2, task=uses("db", "other"))
    bad = set_secret(world)
    world.crash(1)
    world.wait("5m")
    assert (world.deployment().spec.rollback_to, in_use(world)) == (1, {good})

    other = set_secret(world, "other")
    world.wait("1m")
    assert (in_use(world), in_use(world, secret="other")) == ({good}, {other})

    world.deploy(replicas=2, task=uses("db", "other"))
    assert in_use(world) == {bad}


def test_undo_restores_the_earlier_value_and_revisions_go_with_their_versions():
    world = World(nodes=1)
    first = set_secret(world)
    world.deploy(task=uses("db"))
    set_secret(world)
    world.wait("1m")
    world.rollout("undo")
    world.wait("1m")
    assert in_use(world) == {first}

    for _ in range(VERSION_HISTORY + 1):
        last = set_secret(world)
        world.wait("10s")
    assert first not in world.view.all(ContentRevision)
    assert len(world.view.all(ContentRevision)) == VERSION_HISTORY
    world.delete()
    world.wait("1m")
    assert list(world.view.all(ContentRevision)) == [last]


def test_a_paused_rollout_stays_paused():
    world = World()
    set_secret(world)
    world.deploy(replicas=3, task=uses("db"))
    world.apply(replicas=3, command="newer", task=uses("db"))
    world.rollout("pause")
    new = set_secret(world)
    world.wait("1m")
    assert new not in in_use(world)
    world.rollout("resume")
    world.wait("1m")
    assert in_use(world) == {new}


def test_no_task_is_replaced_while_the_dispatcher_lacks_the_key():
    world = World()
    set_secret(world)
    world.deploy(task=uses("db"))
    before = uids(world, "web")
    held = HeldKeys(metadata=Metadata(name=HELD_KEYS), spec=HeldKeysSpec(fingerprints=("ffff",)))
    world.view.put(HeldKeys, HELD_KEYS, held)
    with pytest.raises(NotAllowed, match=r"secret db.*dispatcher lacks that key"):
        world.rollout("restart")
    new = set_secret(world)
    world.wait("1m")
    assert uids(world, "web") == before

    right = replace(held, spec=HeldKeysSpec(fingerprints=("0000",)))
    world.view.put(HeldKeys, HELD_KEYS, right)
    world.resume("deployment-watcher")
    world.wait("1m")
    assert in_use(world) == {new}


def test_a_multi_region_service_rolls_only_where_the_secret_changed():
    regions = Regions(("east", "west"))
    east, west = regions.values()
    set_secret(east), set_secret(west)
    propose(regions, "one")
    regions.run("30s")
    untouched, new = uids(west, "web"), set_secret(east)
    regions.run("30s")
    assert (in_use(east), uids(west, "web")) == ({new}, untouched)

    # East is at work, and waits for the outcome. West's turn has not come, so it rolls now.
    propose(regions, "two", maxParallel=1, bake="2m")
    regions.exchange()
    in_east, in_west = set_secret(east), set_secret(west)
    regions.run("30s")
    assert (in_use(east), in_use(west)) == ({new}, {in_west})
    assert regions.commands() == [{"two"}, {"one"}]
    regions.run("6m", step=10)
    assert regions.states() == ["successful", "successful"]
    assert (in_use(east), in_use(west)) == ({in_east}, {in_west})
    assert regions.commands() == [{"two"}, {"two"}]


def test_a_region_that_lacks_the_secret_when_its_turn_comes_says_so():
    regions = Regions(("east", "west"))
    set_secret(regions["east"])
    propose(regions, "one")
    regions.run("9s")
    status = regions.deployment("west").status
    assert (status.state, "uses secret db" in status.reason) == ("failed", True)
