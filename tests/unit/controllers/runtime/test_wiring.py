from dataclasses import replace

import pytest

from covey.controllers import Change, Controller
from covey.controllers.runtime.wiring import Wiring
from covey.schemas import Deployment, Node, Service, Task
from covey.schemas.objects.metadata import Owner
from tests.support.controllers.world import World


@pytest.fixture(scope="module")
def world():
    world = World(nodes=1)
    world.deploy(replicas=1)
    return world


class Wired(Controller[str]):
    def __init__(self, wiring):
        self.wiring = lambda: wiring


def queued(source, world, obj):
    """By its creation and by its deletion, which must agree."""
    created, deleted = (
        list(source.affected(world.view, change))
        for change in (Change(None, obj), Change(obj, None))
    )
    assert created == deleted
    return created


def test_an_object_queues_its_own_key_and_an_owned_one_its_owners(world):
    wiring = Wired(Wiring().for_(Service).owns(Task))
    assert queued(wiring, world, world.service()) == ["default/web"]
    assert queued(wiring, world, world.task(1)) == ["default/web"]
    assert queued(wiring, world, world.deployment()) == []


def test_an_object_with_no_owner_or_one_of_another_kind_queues_nothing(world):
    task, wiring = world.task(1), Wired(Wiring().for_(Service).owns(Task))
    for owner in (None, replace(task.metadata.owner, kind="Run")):
        stray = replace(task, metadata=replace(task.metadata, owner=owner))
        assert queued(wiring, world, stray) == []


def test_an_owner_of_any_kind_is_queued_by_its_own_key(world):
    task, deployment = world.task(1), world.deployment().metadata
    owner = Owner(kind="Deployment", name=deployment.name, uid=deployment.uid)
    owned = replace(task, metadata=replace(task.metadata, owner=owner))
    assert queued(Wired(Wiring().for_(Deployment).owns(Task)), world, owned) == [deployment.key]


def test_a_watch_maps_the_changes_that_it_does_not_pass_over(world):
    wiring = Wiring().watches(
        Node, Deployment, keys=lambda view, _: view.all(Service), unless=lambda c: c.new is None
    )
    node = world.view.get(Node, "node-1")
    assert list(Wired(wiring).affected(world.view, Change(None, node))) == ["default/web"]
    assert list(Wired(wiring).affected(world.view, Change(node, None))) == []


def test_rules_that_would_lose_wake_ups_are_refused():
    with pytest.raises(TypeError, match="Service already has a rule"):
        Wiring().for_(Service).owns(Service)
    with pytest.raises(TypeError, match="`for_` before `owns`"):
        Wiring().owns(Task)


def test_by_default_a_controller_is_for_its_first_kind_and_owns_the_rest(world):
    class Mine(Controller[str]):
        watches = (Service, Task, Node, Service)

        def __init__(self):
            pass

    assert queued(Mine(), world, world.service()) == ["default/web"]
    assert queued(Mine(), world, world.task(1)) == ["default/web"]
    assert queued(Mine(), world, world.view.get(Node, "node-1")) == []
