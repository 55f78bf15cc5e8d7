"""Which secrets and configs a rollback takes, with the real controllers on a simulated clock."""

import pytest

from covey.controllers.domain.rollouts.secret_refresh import refresh
from covey.controllers.domain.services.versions import current_version
from covey.schemas import Config, ServiceVersion
from covey.schemas.errors import NotAllowed
from tests.support.controllers.regions import Regions
from tests.support.controllers.secrets import in_use, propose, set_secret, store_secret, uids, uses
from tests.support.controllers.world import World

TASK = uses("db")


def running(world):
    versions = [world.view.get(ServiceVersion, task.version_key) for task in world.live()]
    return {(each.spec.task.command[0], each.contents["secret/db"]) for each in versions}


def passed_over(world):
    return current_version(world.view, world.service()).passed_over


def run_with_broken(world, revision):
    """Every task that is given this revision exits."""
    for _ in range(60):
        for task in world.live():
            contents = world.view.get(ServiceVersion, task.version_key).contents
            if task.serving and revision in contents.values():
                world.exit(task)
        world.wait("1s")


@pytest.fixture
def world():
    world = World()
    world.leaked = set_secret(world)
    world.deploy(command="good", replicas=3, task=TASK)
    return world


@pytest.mark.parametrize("ending", ["deadline", "abort", "undo"])
def test_a_secret_rotated_during_a_bad_release_outlives_its_rollback(world, ending):
    world.apply(command="unready", replicas=3, task=TASK)
    world.wait("10s")
    new = set_secret(world)
    world.wait("10s")
    if ending != "deadline":
        world.rollout(ending)
    world.wait("20m")
    assert (running(world), passed_over(world)) == ({("good", new)}, {})
    assert world.deployment().spec.automatic == (ending != "undo")
    assert world.status().health == "healthy"
    with pytest.raises(NotAllowed, match="no earlier successful version"):
        world.rollout("undo")


def test_undoing_a_spec_that_succeeded_keeps_the_current_secret(world):
    world.apply(command="newer", replicas=3, task=TASK)
    new = set_secret(world)
    world.wait("1m")
    world.rollout("undo")
    world.wait("1m")
    assert running(world) == {("good", new)}


def test_a_rollback_that_the_new_secret_breaks_returns_to_the_old_one(world):
    world.apply(command="newer", replicas=3, task=TASK)
    serving = world.record(lambda: sum(task.serving for task in world.tasks()))
    new = set_secret(world)
    run_with_broken(world, new)
    assert (running(world), passed_over(world)) == ({("good", world.leaked)}, {"secret/db": new})
    assert min(serving) == 2
    assert world.status().health == "degraded"
    assert "secret db" in world.status().reason


def test_an_undo_that_the_current_secret_breaks_does_not_bring_back_the_old_one(world):
    world.apply(command="newer", replicas=3, task=TASK)
    new = set_secret(world)
    world.wait("1m")
    world.rollout("undo")
    world.exit(next(t for t in world.live() if t.spec.version == world.service().rollout.version))
    world.wait("1m")
    assert running(world) == {("newer", new)}


@pytest.mark.parametrize("retry", ["restart", "set"])
def test_a_secret_that_fails_alone_is_rolled_back_until_it_is_tried_again(world, retry):
    new = set_secret(world)
    run_with_broken(world, new)
    world.scale(4)
    world.wait("1m")
    assert (in_use(world), world.status().health) == ({world.leaked}, "degraded")
    if retry == "restart":
        world.rollout("restart")
    else:
        world.request(lambda d: refresh(world.view, world.service(), d, world.moment, "secret/db"))
    world.wait("1m")
    assert (in_use(world), world.status().health) == ({new}, "healthy")


def test_a_bad_config_is_rolled_back_without_the_secret_that_changed_meanwhile(world):
    def set_config():
        return world.request(
            lambda d: store_secret(world.view, "app", d, world.moment, kind=Config)
        )

    good = set_config().metadata.name
    world.deploy(
        command="good", replicas=3, task=TASK | {"configs": [{"name": "app", "file": "a"}]}
    )
    bad, new = set_config().metadata.name, set_secret(world)
    run_with_broken(world, bad)
    contents = current_version(world.view, world.service()).contents
    assert (contents, in_use(world)) == ({"secret/db": new, "config/app": good}, {new})
    assert passed_over(world) == {"config/app": bad}


@pytest.fixture
def regions():
    regions = Regions(("east", "west"))
    for world in regions.values():
        set_secret(world)
    propose(regions, "one")
    regions.run("30s")
    return regions


def test_a_rollback_across_regions_takes_each_regions_current_secret(regions):
    east, west = regions.values()
    propose(regions, "unready", maxParallel=1)
    regions.run("9s")
    in_east, in_west = set_secret(east), set_secret(west)
    regions.ask("abort")
    regions.run("1m")
    assert (running(east), running(west)) == ({("one", in_east)}, {("one", in_west)})


def test_an_undo_across_regions_keeps_the_current_secret(regions):
    east, _ = regions.values()
    propose(regions, "two")
    regions.run("30s")
    new = set_secret(east)
    regions.run("30s")
    regions.propose("east", regions.known("east").plan.previous, undo=True)
    regions.run("1m")
    assert running(east) == {("one", new)}


def test_another_regions_failure_does_not_undo_a_rotation(regions):
    east, west = regions.values()
    new = set_secret(east)
    propose(regions, "one", onFailure="fail-all", bake="1m")
    regions.run("9s")
    before = uids(east, "web")
    west.crash(1)
    regions.run("1m")
    assert regions.states() == ["failed", "failed"]
    assert (in_use(east), uids(east, "web")) == ({new}, before)
