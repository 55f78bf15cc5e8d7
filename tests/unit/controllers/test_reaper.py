"""What the reaper keeps, and that it is woken when the reason to keep it ends."""

import pytest

from covey.controllers.reaper import VERSION_HISTORY
from covey.schemas import ServiceVersion

EDITS = {
    "replaced": lambda number: {"command": f"run {number}"},
    "in-place": lambda number: {"task": {"stop": {"grace": f"{number}s"}}},
}


def stored_versions(world):
    return sorted(each.metadata.generation for each in world.view.all(ServiceVersion).values())


@pytest.mark.parametrize("edit", EDITS)
def test_a_version_beyond_the_history_lasts_until_its_last_task_is_gone(world, edit):
    world.deploy(mode="global", **EDITS[edit](1))
    world.cut_off("node-1")
    newest = VERSION_HISTORY + 2
    for number in range(2, newest + 1):
        world.deploy(mode="global", **EDITS[edit](number))
    world.collect()
    assert stored_versions(world) == [1, *range(3, newest + 1)]

    first = world.task("node-1")
    world.reconnect("node-1")
    world.wait("1m")
    assert (world.task("node-1").metadata.uid == first.metadata.uid) == (edit == "in-place")
    world.collect()
    assert stored_versions(world) == list(range(3, newest + 1))


def test_a_deleted_services_version_lasts_until_its_last_task_is_gone(world):
    world.deploy(replicas=2, command="linger")
    world.delete()
    for task in world.live():
        assert stored_versions(world) == [1]
        world.exit(task)
    assert stored_versions(world) == []
