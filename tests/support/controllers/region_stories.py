import pytest

from tests.support.controllers.regions import Regions

ONE, TWO = {"one"}, {"two"}


@pytest.fixture
def regions():
    return Regions()


@pytest.fixture
def deployed(regions):
    regions.deploy()
    return regions


def break_new_tasks(world):
    """Until the first one has failed, so that a rollback can work."""
    world.fleet.rejecting.add("node-1")
    count = len(world.fleet.started)
    world.observers.append(
        lambda: len(world.fleet.started) > count and world.fleet.rejecting.clear()
    )
