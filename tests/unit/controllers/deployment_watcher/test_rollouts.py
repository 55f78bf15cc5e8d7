"""Start-first, canaries and the operator's verbs, with things going wrong mid-way."""

import pytest

from covey.schemas.errors import NotAllowed
from tests.support.controllers.world import World

START_FIRST = {"order": "start-first"}
CANARY = {"canaries": 1}


def uids(tasks):
    return [task.metadata.uid for task in tasks]


def state(world, version=None):
    return world.deployment(version=version).status.state


def with_healthy_canary(world, **spec):
    spec = spec or {"replicas": 3}
    world.deploy(**spec)
    world.apply(command="next", update=CANARY, **spec)
    world.wait("6s")
    assert world.deployment().status.awaiting_promotion


@pytest.mark.parametrize("size", [{"replicas": 3}, {"mode": "global"}], ids=str)
def test_start_first_never_drops_a_slot_nor_reads_above_desired(world, size):
    world.deploy(**size)
    serving = world.record(lambda: len({task.slot for task in world.tasks() if task.serving}))
    ready = world.record(lambda: world.status().ready)
    surges = world.record(lambda: len(world.surges()))
    world.deploy(command="next", update=START_FIRST, **size)
    assert (set(serving), set(ready), max(surges)) == ({3}, {3}, 1)
    assert [task.spec.version for task in world.live()] == [2, 2, 2]


def test_a_start_first_update_that_never_turns_healthy_leaves_the_old_tasks_alone(world):
    world.deploy(replicas=3)
    before = uids(world.live())
    world.apply(replicas=3, command="unready", update=START_FIRST)
    world.wait("11m")
    assert "is starting" in world.deployment(version=2).status.reason
    assert (state(world, 2), state(world, 3), uids(world.live())) == (
        "failed",
        "successful",
        before,
    )


@pytest.mark.parametrize(
    ("spec", "blocker"),
    [
        ({"placement": {"maxPerNode": 1}}, "maxPerNode"),
        ({"task": {"ports": {"http": {"host": 8080}}}}, "8080"),
    ],
)
def test_start_first_that_does_not_fit_names_the_blocker_until_the_deadline(world, spec, blocker):
    world.deploy(replicas=3, **spec)
    world.apply(replicas=3, command="next", update=START_FIRST, **spec)
    assert (world.status().health, world.status().ready) == ("degraded", 3)
    assert blocker in world.status().reason
    world.wait("11m")
    assert blocker in world.deployment(version=2).status.reason
    assert (len(world.fleet.started), world.status().health) == (3, "healthy")


def test_canaries_wait_for_promotion_without_a_deadline(world):
    with_healthy_canary(world)
    world.wait("1d")
    assert (state(world), world.versions(), len(world.surges())) == ("running", [1, 1, 1], 1)
    canary = world.surges()[0]
    world.rollout("promote")
    world.wait("11s")
    assert (state(world), world.versions()) == ("successful", [2, 2, 2])
    assert world.task(1).metadata == canary.metadata


def test_unhealthy_canaries_cannot_be_promoted(world):
    world.deploy()
    world.apply(command="unready", update=CANARY)
    with pytest.raises(NotAllowed, match="not all healthy"):
        world.rollout("promote")


def test_as_many_canaries_as_replicas_is_blue_green(world):
    world.deploy(replicas=3)
    world.apply(replicas=3, command="next", update={"canaries": 3, "autoPromote": True})
    assert (world.versions(), len(world.surges())) == ([1, 1, 1], 3)
    world.wait("5s1ms")
    assert (state(world), world.versions(), len(world.live())) == ("successful", [2, 2, 2], 3)


def test_more_replicas_and_a_new_spec_with_canaries_end_with_each_slot_once(world):
    world.deploy(replicas=2)
    world.apply(replicas=5, command="next", update={"canaries": 3})
    world.wait("6s")
    assert world.versions() == [1] * 5
    world.rollout("promote")
    world.wait("1m")
    assert [(task.slot, task.spec.version) for task in world.live()] == [
        (n, 2) for n in range(1, 6)
    ]


def test_a_global_services_canary_is_promoted_too(world):
    with_healthy_canary(world, mode="global")
    world.rollout("promote")
    world.wait("11s")
    assert (state(world), world.versions()) == ("successful", [2, 2, 2])


@pytest.mark.parametrize("hold", ["canary", "pause", "halt"])
@pytest.mark.parametrize("slot", [1, 3])
def test_while_held_an_old_replica_comes_back_on_the_last_good_version(world, hold, slot):
    if hold == "canary":
        with_healthy_canary(world)
    else:
        world.deploy(replicas=3)
        command = "crash" if hold == "halt" else "next"
        world.apply(replicas=3, command=command, update={"onFailure": "halt"})
        slot = max(slot, 2)
        if hold == "pause":
            world.rollout("pause")
    world.crash(slot)
    world.wait("2s")
    assert (world.task(slot).spec.version, world.task(slot).serving) == (1, True)


def test_a_drained_canary_comes_back_as_a_canary_and_can_be_promoted(world):
    with_healthy_canary(world)
    (first,) = world.surges()
    world.drain(first.node)
    world.wait("1m")
    (second,) = world.surges()
    assert (second.spec.version, world.versions()) == (2, [1, 1, 1])
    assert first.node not in [task.node for task in world.live()]
    world.rollout("promote")
    world.wait("1m")
    assert state(world) == "successful"


def test_canaries_can_fix_a_service_whose_slots_have_all_given_up(world):
    world.deploy(restart={"when": "never"})
    world.crash(1)
    world.deploy(command="next", update={"canaries": 1, "autoPromote": True})
    assert world.versions() == [2]
    assert not any(task.spec.gave_up for task in world.tasks())


def test_broken_tasks_go_first_and_use_no_budget(world):
    world.deploy(replicas=5)
    for slot in (3, 4, 5):
        world.set_ready(world.task(slot), False)
    world.apply(replicas=5, command="next")
    assert world.versions() == [2, 1, 2, 2, 2]


def test_a_rollback_is_complete_only_with_every_task_and_is_never_rolled_back(world):
    world.deploy(replicas=3)
    world.apply(replicas=3, command="next")
    world.wait("6s")
    world.fleet.rejecting.update(("node-1", "node-2", "node-3"))
    world.rollout("abort")
    world.wait("1h")
    assert (state(world, 2), state(world, 3), world.status().version) == ("cancelled", "failed", 3)


def test_abort_rolls_back_even_under_halt(world):
    world.deploy(replicas=3)
    world.apply(replicas=3, command="next", update={"onFailure": "halt"})
    world.wait("6s")
    done = world.record(lambda: state(world) == "successful" and world.versions() != [3, 3, 3])
    world.rollout("abort")
    world.wait("1m")
    assert (state(world), world.service().spec.task.command[0]) == ("successful", "sleep")
    assert not any(done)


def test_a_global_update_finishes_past_ineligible_and_cordoned_nodes():
    world = World(nodes=4)
    world.deploy(mode="global")
    world.set_availability("node-2", "cordoned")
    world.deploy(mode="global", command="next", placement={"constraints": ["node.name != node-1"]})
    assert [(task.node, task.spec.version) for task in world.live()] == [
        ("node-2", 1),
        ("node-3", 2),
        ("node-4", 2),
    ]


@pytest.mark.parametrize("disconnect", [{}, {"policy": "wait", "after": "1h"}], ids=str)
def test_success_leaves_no_old_task_on_a_node_that_came_back(world, disconnect):
    world.deploy(replicas=3, command="linger", disconnect=disconnect)
    away = world.task(3)
    world.cut_off(away.node)
    world.apply(replicas=3, command="next", disconnect=disconnect, update={"parallelism": 3})
    world.reconnect(away.node)
    for task in world.live():
        if task.spec.version == 1 and task.metadata != away.metadata:
            world.exit(task)
    world.wait("1m")
    assert state(world) == "running"
    world.exit(away)
    world.wait("6s")
    assert (state(world), {task.spec.version for task in world.live()}) == ("successful", {2})


def test_restart_replaces_every_task_and_its_failure_spares_the_rest(world):
    world.deploy(replicas=3)
    world.rollout("restart")
    world.wait("1m")
    assert (len(world.fleet.started), state(world)) == (6, "successful")
    spared = uids(world.live()[1:])
    world.rollout("restart")
    world.crash(1)
    world.wait("1m")
    assert (state(world, 3), uids(world.live()[1:])) == ("failed", spared)


def test_undo_returns_to_the_last_good_spec_that_differs(world):
    world.deploy(command="first")
    with pytest.raises(NotAllowed, match="no earlier successful version"):
        world.rollout("undo")
    world.deploy(command="second")
    world.apply(command="crash")
    world.wait("1m")
    world.scale(2)
    world.rollout("undo")
    world.wait("1m")
    assert (world.service().spec.task.command, world.versions()) == (("first",), [5, 5])
    with pytest.raises(NotAllowed, match="no version 9"):
        world.rollout("undo", to=9)


def test_the_deadline_starts_afresh_on_resuming(world):
    world.deploy()
    world.apply(command="unready")
    world.rollout("pause")
    world.wait("1h")
    world.rollout("resume")
    world.wait("9m")
    assert state(world, 2) == "running"


def test_a_finished_deployment_takes_no_rollout_action(world):
    world.deploy()
    for verb in ("pause", "resume", "promote", "abort"):
        with pytest.raises(NotAllowed, match=f"nothing to {verb}"):
            world.rollout(verb)
