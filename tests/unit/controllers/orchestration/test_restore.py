"""A task that had no node in the backup may have run since, so it is never placed."""

import pytest

from covey.controllers.orchestration.restore import end_unplaced
from covey.schemas import TaskState
from covey.schemas.objects.claims import claims_of
from covey.schemas.protocol import Report
from tests.support.controllers.world import World

VOLUME = {"volumes": [{"name": "data", "path": "data"}]}


def restored(world):
    """Amend the objects as a restore does, and let the scheduler go on. Returns those ended."""
    changes = end_unplaced(world.view, world.now).changes
    for _, new in changes:
        world.view.put(type(new), new.metadata.key, new)
    world.stopped |= set(world.controllers)
    world._claims.subtract(claim for old, _ in changes for claim in claims_of(old))
    world._claims.update(claim for _, new in changes for claim in claims_of(new))
    for name in world.controllers:
        world.resume(name)
    return [new for _, new in changes]


def pending(**spec):
    world = World()
    world.stopped.add("scheduler")
    world.apply(**spec)
    return world


@pytest.mark.parametrize("mode", ["replicated", "global"])
def test_its_slot_gets_a_new_task_with_a_higher_epoch_and_spends_no_attempt(mode):
    world = pending(mode=mode, restart={"attempts": 0})
    ended = restored(world)
    assert ended
    for old in ended:
        new = world.task(old.slot)
        assert new.status.state is TaskState.RUNNING
        assert new.spec.epoch > old.spec.epoch
        assert new.spec.restarts is None
    assert not {t.metadata.uid for t in ended} & {t.metadata.uid for t in world.live()}
    world.run_until(lambda: world.deployment().status.state == "successful")


@pytest.mark.parametrize(
    "spec, reason",
    [
        ({"restart": {"when": "never"}}, "may have completed since"),
        ({"restart": {"when": "on-failure"}}, "may have completed since"),
    ],
)
def test_a_slot_where_a_new_task_could_do_harm_waits_for_another_apply(spec, reason):
    world = pending(**spec)
    [ended] = restored(world)
    world.wait("1m")
    assert ended.spec.gave_up
    assert not world.live()
    assert f"{ended.spec.retired_because}. Apply the manifest again" in world.status().reason
    assert reason in ended.status.reason
    world.apply(**spec)
    assert world.task(1).status.state is TaskState.RUNNING


def test_a_slot_whose_volume_is_in_the_backup_goes_back_to_it():
    world = World()
    world.deploy(task=VOLUME)
    held = world.task(1).placement.volumes["data"].uid
    world.stopped.add("scheduler")
    world.crash(1)
    assert restored(world)
    world.run_until(lambda: world.live())
    assert world.task(1).placement.volumes["data"].uid == held


def test_tasks_that_have_a_node_are_left_alone():
    world = World()
    world.deploy(replicas=3)
    before = world.tasks()
    assert restored(world) == []
    assert world.tasks() == before


def test_a_start_first_update_goes_on():
    world, update = World(), {"order": "start-first"}
    world.deploy(update=update, restart={"when": "on-failure"})
    world.stopped.add("scheduler")
    world.apply(command="new", update=update, restart={"when": "on-failure"})
    [surge] = restored(world)
    assert surge.spec.surge
    world.run_until(lambda: world.deployment().status.state == "successful")
    assert world.versions() == [2]


def test_an_update_whose_staged_task_had_no_node_goes_on():
    world = World()
    world.deploy(task=VOLUME)
    old = world.task(1)
    world.stopped.add("scheduler")
    world.apply(command="new", task=VOLUME)
    [staged] = restored(world)
    assert staged.staged
    world.run_until(lambda: world.deployment().status.state.finished)
    assert (world.deployment().spec.rollback_to, world.versions()) == (None, [2])
    assert world.task(1).placement.volumes["data"].uid == old.placement.volumes["data"].uid


@pytest.mark.parametrize("handed_over", [False, True])
def test_a_staged_task_is_not_run_again_if_it_may_have_done_its_work(handed_over):
    world, once = World(), {"restart": {"when": "never"}}
    world.deploy(**once)
    old = world.task(1)
    world.stopped |= {"scheduler"}
    world.apply(command="migrate", **once)
    if handed_over:
        world.stopped |= set(world.controllers)
        world.report(old, Report(uid=old.metadata.uid, state=TaskState.STOPPED))
    restored(world)
    world.wait("1m")
    assert (2 in {task.spec.version for task in world.live()}) is not handed_over


def test_a_task_that_outlives_the_restore_keeps_its_restart_policy():
    world = World(nodes=2)
    world.deploy(restart={"when": "on-failure"}, task=VOLUME)
    node = world.task(1).node
    world.cut_off(node)
    restored(world)
    world.reconnect(node)
    world.crash(1)
    world.wait("1m")
    assert world.status().health == "healthy"
