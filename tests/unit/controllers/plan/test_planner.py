import pytest

from covey.controllers.plan.planner import Limits
from covey.schemas.api.plan import TaskCounts
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.kinds import KINDS
from tests.support.controllers.plan import deployed, needing, plan, plan_all
from tests.support.controllers.world import World
from tests.support.objects import manifest

NEW = {"command": ["new"]}


def test_a_new_service_shows_the_fields_that_it_sets():
    found = plan(World(), replicas=4, labels={"team": "shop"})
    assert (found.outcome, found.generation, found.next_version) == ("created", 0, 1)
    assert [(change.path, change.old, change.new) for change in found.changes] == [
        ("metadata.labels.team", None, "shop"),
        ("spec.replicas", None, 4),
        ("spec.task.command", None, ["sleep", "600"]),
    ]
    assert (found.tasks, found.reached, found.stall) == (TaskCounts(start=4), 4, None)


def test_the_same_manifest_changes_nothing():
    found = plan(deployed(replicas=3), replicas=3)
    assert (found.outcome, found.generation, found.next_version) == ("unchanged", 1, None)
    assert (found.changes_anything, found.changes, found.tasks) == (False, (), TaskCounts(leave=3))


def test_each_change_says_what_it_does_to_tasks():
    world = deployed(replicas=3, labels={"team": "shop"})
    found = plan(world, replicas=2, task={"env": {"A": "1"}, "stop": {"grace": "3s"}})
    assert {change.path: (change.old, change.new, change.effect) for change in found.changes} == {
        "metadata.labels.team": ("shop", None, "none"),
        "spec.replicas": (3, 2, "none"),
        "spec.task.env.A": (None, "1", "replace"),
        "spec.task.stop.grace": ("10s", "3s", "in-place"),
    }
    assert (found.next_version, found.tasks) == (2, TaskCounts(stop=1, replace=2))


def test_scaling_makes_no_version_and_says_what_would_not_fit():
    found = plan(deployed(replicas=2, task=needing("5Gi")), replicas=8, task=needing("5Gi"))
    assert (found.next_version, found.tasks) == (None, TaskCounts(start=6, leave=2))
    [unfit] = found.unfit
    assert (unfit.tasks, unfit.cause, found.reached, found.stall) == (5, "memory", 3, None)
    assert "5Gi" in unfit.reason and "3Gi" in unfit.reason


def test_a_rule_that_a_node_fails_replaces_only_its_tasks():
    rules = {"constraints": ["node.name != node-1"]}
    found = plan(deployed(replicas=6), replicas=6, placement=rules)
    assert found.tasks == TaskCounts(replace=2, in_place=4)


def test_stop_first_frees_the_room_that_start_first_lacks():
    world, spec = deployed(replicas=3, task=needing("5Gi")), {"task": needing("5Gi", "new")}
    fits = plan(world, replicas=3, **spec)
    assert (fits.reached, fits.unfit, fits.stall) == (3, (), None)
    stuck = plan(world, replicas=3, update={"order": "start-first"}, **spec)
    assert (stuck.reached, stuck.unfit[0].cause, stuck.stall.rolls_back) == (0, "memory", True)
    assert stuck.tasks == fits.tasks == TaskCounts(replace=3)


def test_a_stall_says_how_far_it_gets_and_what_it_aims_for():
    world = deployed(replicas=6, task=needing("1Gi"))
    found = plan(world, replicas=6, task=needing("5Gi"), update={"onFailure": "halt"})
    assert (found.reached, found.desired, found.stall.rolls_back) == (3, 6, False)
    assert found.tasks == TaskCounts(replace=6)


def test_services_of_one_file_compete_for_room():
    both = [manifest(name, replicas=2, task=needing("5Gi")) for name in ("a", "b")]
    assert [plan_all(World(), each)[0].reached for each in both] == [2, 2]
    assert [found.reached for found in plan_all(World(), *both)] == [2, 1]


def test_room_that_one_service_gives_up_goes_to_another():
    world = deployed(replicas=3, task=needing("5Gi"))
    other = manifest("other", replicas=2, task=needing("5Gi"))
    found, _ = plan_all(world, other, manifest(replicas=1, task=needing("5Gi")))
    assert (found.reached, found.unfit) == (2, ())


def test_canaries_are_promoted_and_need_room_of_their_own():
    world = deployed(replicas=3, task=needing("5Gi"))
    found = plan(world, replicas=3, task=needing("1Gi"), update={"canaries": 5})
    assert (found.canaries, found.needs_promotion, found.reached) == (3, True, 3)
    stuck = plan(world, replicas=3, task=needing("4Gi"), update={"canaries": 1})
    assert (stuck.reached, stuck.unfit[0].tasks, stuck.tasks) == (0, 1, TaskCounts(replace=3))


def test_the_canaries_of_a_superseded_rollout_are_stopped():
    world = deployed(replicas=3)
    world.apply(replicas=3, task=NEW, update={"canaries": 2})
    assert plan(world, replicas=3).tasks == TaskCounts(stop=2, leave=3)


def test_a_global_service_defers_its_closed_nodes():
    world = deployed(nodes=4, mode="global")
    world.set_availability("node-1", "cordoned")
    world.cut_off("node-2")
    found = plan(world, mode="global", task=NEW, placement={"constraints": ["node.name != node-3"]})
    assert found.tasks == TaskCounts(stop=1, replace=1, leave=2)
    assert (found.deferred, found.stall) == (2, None)


def test_a_paused_rollout_shows_what_remains():
    world = deployed(replicas=3)
    world.apply(replicas=3, task=NEW)
    world.rollout("pause")
    found = plan(world, replicas=3, task=NEW)
    assert (found.outcome, found.tasks) == ("unchanged", TaskCounts(replace=2, leave=1))
    assert "paused" in found.stall.reason


def test_applying_again_after_a_failure_is_a_change():
    world = World()
    world.apply(command="crash")
    found = plan(world, task={"command": ["crash"]})
    assert (found.outcome, found.changes, found.next_version) == ("updated", (), 2)


def test_retrying_slots_that_gave_up_is_a_change():
    world = deployed(replicas=2, restart={"when": "never"})
    world.crash(2)
    found = plan(world, replicas=2, restart={"when": "never"})
    assert (found.outcome, found.changes_anything) == ("unchanged", True)
    assert found.tasks == TaskCounts(start=1, leave=1)


def test_what_apply_refuses_is_refused():
    with pytest.raises(NotAllowed, match="mode cannot be changed"):
        plan(deployed(), mode="global")


def test_the_view_gains_no_object_and_no_index():
    world = deployed(replicas=3)
    world.view._indexes.clear()
    before = {kind: dict(world.view.all(kind)) for kind in KINDS.values()}
    plan(world, replicas=5, task=NEW)
    assert before == {kind: dict(world.view.all(kind)) for kind in KINDS.values()}
    assert not world.view._indexes


def test_a_long_rollout_is_hurried_and_then_cut_short_with_the_same_counts():
    world, wanted = deployed(replicas=30), manifest(replicas=30, task=NEW)
    [hurried] = plan_all(world, wanted, limits=Limits(exact=150))
    assert (hurried.hurried, hurried.cut_short, hurried.reached) == (True, False, 30)
    [cut] = plan_all(world, wanted, limits=Limits(exact=150, hurried=0))
    assert cut.cut_short and 0 < cut.reached < 30
    assert cut.tasks == hurried.tasks == TaskCounts(replace=30)


def test_huge_services_cost_no_more_than_the_limits():
    huge = [manifest(f"web-{number}", replicas=100_000) for number in range(200)]
    found = plan_all(World(), *huge, limits=Limits(exact=500, hurried=500))
    assert {(each.cut_short, each.tasks.start) for each in found} == {(True, 100_000)}
