"""What a new version takes over, and when one is made, on a simulated clock."""

from dataclasses import replace

import pytest

from covey.controllers.domain.rollouts import start
from covey.schemas import ServiceVersion
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.service import ImagePins, ImagePinsSpec
from tests.support.controllers.secrets import in_use, set_secret, uses
from tests.support.controllers.world import World
from tests.support.objects import manifest


def apply_without_replicas(world, command):
    wanted = manifest(task={"command": [command]})
    wanted = replace(wanted, spec=replace(wanted.spec, replicas=None))
    world.request(lambda d: start.apply(world.view, wanted, d, world.moment))
    world.wait("1m")


def test_an_absent_count_is_one_for_a_new_service_and_otherwise_stays():
    world = World()
    apply_without_replicas(world, "one")
    assert len(world.live()) == 1
    for count in (6, 0):
        world.scale(count)
        for command in ("one", "two", "crash", "one"):
            apply_without_replicas(world, command)
            assert world.service().spec.replicas == len(world.live()) == count


@pytest.mark.parametrize("by", ["scale", "apply"])
@pytest.mark.parametrize("canaries", [0, 1])
def test_a_version_that_never_ran_is_tried_and_rolled_back_when_it_is_scaled_up(by, canaries):
    world = World()
    world.deploy(replicas=0, command="never-ran")
    world.deploy(command="good")
    bad = {"command": "crash", "update": {"canaries": canaries}}
    world.deploy(replicas=0, **bad)
    assert world.deployment().status.untried
    world.scale(2) if by == "scale" else world.apply(replicas=2, **bad)
    world.wait("1m")
    assert (world.deployment().spec.rollback_to, world.status().ready) == (2, 2)
    with pytest.raises(NotAllowed, match="no earlier successful version"):
        world.rollout("undo")


def test_scaling_up_a_version_that_has_run_makes_no_version():
    world = World()
    world.deploy()
    world.scale(0), world.scale(2)
    assert world.service().rollout.version == 1


def pin(world, build):
    """As the dispatcher does for the newest version. The rules do not look at what is pinned."""
    key = world.service().version_key(world.service().rollout.version)
    metadata = world.view.get(ServiceVersion, key).metadata
    pins = ImagePins(metadata=metadata, spec=ImagePinsSpec(images={"app": build}))
    world.view.put(ImagePins, key, pins)


def build(world):
    pins = world.view.get(ImagePins, world.service().version_key(world.service().rollout.version))
    return pins and pins.spec.images["app"]


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        (lambda world: world.apply(task=uses("db"), restart={"delay": "3s"}), True),
        (set_secret, True),
        (lambda world: world.apply(command="newer", task=uses("db")), False),
        (lambda world: world.rollout("restart"), False),
    ],
    ids=["in place", "secret", "replacing", "restart"],
)
def test_only_a_new_spec_or_a_restart_resolves_the_tag_again(change, kept):
    world = World()
    set_secret(world)
    world.deploy(task=uses("db"))
    pin(world, "first")
    change(world)
    assert world.service().rollout.version == 2
    assert build(world) == ("first" if kept else None)


@pytest.mark.parametrize("back", ["abort", "undo", "apply"])
def test_going_back_returns_to_the_build_that_ran(back):
    world = World()
    world.deploy()
    pin(world, "first")
    world.apply(command="unready")
    pin(world, "second")
    world.apply() if back == "apply" else world.rollout(back)
    assert (world.service().rollout.version, build(world)) == (3, "first")


def test_applying_a_failed_first_version_again_resolves_its_tag_and_replaces_its_tasks():
    world = World()
    world.apply(command="unready")
    pin(world, "broken")
    world.wait("15m")
    [stuck] = world.live()
    world.apply(command="unready")
    world.wait("10s")
    assert (world.service().rollout.version, build(world)) == (2, None)
    assert [task.metadata.uid == stuck.metadata.uid for task in world.live()] == [False]


def test_a_restart_does_not_release_a_version_that_is_held_by_a_pause():
    world = World()
    world.deploy(replicas=3)
    world.apply(replicas=3, command="newer")
    world.rollout("pause")
    world.rollout("restart")
    world.wait("5m")
    assert world.versions().count(1) == 2
    world.rollout("resume")
    world.wait("1m")
    assert world.versions() == [3, 3, 3]


def restarted_on_a_moved_tag(task):
    world = World(drivers=("process", "docker"))
    first_secret = set_secret(world)
    world.fleet.tags["app"] = "app@sha256:a"
    world.deploy(replicas=2, task=task | {"image": "app"})
    world.fleet.tags["app"] = "app@sha256:b"
    world.rollout("restart")
    return world, first_secret


def test_undoing_a_moved_tag_brings_back_the_earlier_build():
    world, _ = restarted_on_a_moved_tag({})
    world.wait("1m")
    world.rollout("undo", to=1)
    world.wait("1m")
    assert [task.status.images for task in world.live()] == [{"app": "app@sha256:a"}] * 2


def test_a_bad_build_does_not_bring_back_a_rotated_secret():
    world, leaked = restarted_on_a_moved_tag(uses("db"))
    set_secret(world)
    world.run_until(lambda: 3 in world.versions())
    world.exit(next(task for task in world.live() if task.spec.version == 3))
    world.wait("5m")
    assert (world.status().health, leaked in in_use(world)) == ("healthy", False)
