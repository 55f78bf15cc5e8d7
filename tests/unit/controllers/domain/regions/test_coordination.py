"""Multi-region rollouts on simulated regions."""

import pytest

from covey.controllers.domain.services.replicas import localized
from covey.controllers.domain.template_specs import template_spec
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.kinds import KINDS
from tests.support.controllers.regions import NAMES, ONE, TWO, Regions, break_new_tasks


@pytest.mark.parametrize(("limit", "running"), [(0, 3), (1, 1), (2, 2), (5, 3)])
@pytest.mark.parametrize("origin", NAMES)
def test_the_first_regions_are_running_from_the_moment_they_are_stored(
    regions, limit, running, origin
):
    seen = {
        name: world.record(lambda n=name: regions.states([n])[0]) for name, world in regions.items()
    }
    regions.apply(origin, maxParallel=limit)
    regions.exchange()
    assert [states[0] for states in seen.values()] == ["running"] * running + ["pending"] * (
        3 - running
    )
    assert [len(world.live()) for world in regions.values()] == [1] * running + [0] * (3 - running)


def test_finished_regions_wait_in_blocked_and_all_succeed_together(regions):
    regions.apply(maxParallel=1)
    regions.run("9s")
    assert regions.states() == ["blocked", "running", "pending"]
    assert [r.state for r in regions.deployment("south").status.regions] == regions.states()
    regions.run("12s")
    assert regions.states() == ["successful"] * 3


def test_a_pending_region_changes_nothing_out_of_turn_and_still_heals(deployed):
    south, before = deployed["south"], deployed["south"].service().spec
    deployed.apply(command="unready", maxParallel=1, spec={"replicas": 2})
    deployed.exchange()
    for verb in ("pause", "resume"):
        deployed.ask(verb, "south", only="south")
    south.add_node("node-2")
    south.crash(1)
    deployed.run("3s")
    south.cut_off(south.task(1).node)
    assert (deployed.states()[2], south.service().spec) == ("pending", before)
    assert (south.task(1).spec.version, south.status().health) == (1, "healthy")


def test_each_region_has_its_own_replicas_and_env(regions):
    east = {"name": "east", "replicas": 3, "env": {"DB": "east-db"}}
    regions.deploy(regions=[east, "west"], spec={"replicas": 2})
    envs = [[template_spec(w.view, task).task.env for task in w.live()] for w in regions.values()]
    assert envs == [[{"DB": "east-db"}] * 3, [{}] * 2, []]
    assert localized(regions["east"].service().spec, "west").replicas == 2


def test_a_change_of_one_regions_replicas_makes_no_version_anywhere(deployed):
    deployed.deploy(regions=[{"name": "east", "replicas": 2}, "west", "south"])
    assert [(w.status().version, w.status().ready) for w in deployed.values()] == [
        (1, 2),
        (1, 1),
        (1, 1),
    ]


@pytest.mark.parametrize(
    ("on_failure", "states", "commands"),
    [
        ("fail-remaining", ["blocked", "failed", "failed"], [TWO, ONE, ONE]),
        ("fail-all", ["failed", "failed", "failed"], [ONE, ONE, ONE]),
        ("fail-local", ["blocked", "failed", "blocked"], [TWO, ONE, TWO]),
    ],
)
def test_on_failure(deployed, on_failure, states, commands):
    break_new_tasks(deployed["west"])
    deployed.apply(command="two", maxParallel=1, onFailure=on_failure)
    deployed.run("2m")
    assert (deployed.states(), deployed.commands()) == (states, commands)
    assert all(world.status().health == "healthy" for world in deployed.values())


@pytest.mark.parametrize(
    ("verb", "state", "command"), [("unblock", "successful", TWO), ("abort", "cancelled", ONE)]
)
def test_a_blocked_region_is_released_from_any_other(deployed, verb, state, command):
    break_new_tasks(deployed["west"])
    deployed.apply(command="two", maxParallel=1)
    deployed.run("1m")
    deployed.ask(verb, "south")
    deployed.run("30s")
    assert (deployed.states()[0], deployed.commands()[0]) == (state, command)


def test_a_region_must_stay_healthy_through_its_bake(deployed):
    deployed.apply(command="two", maxParallel=1, bake="20m")
    deployed.run("15m", step=60)
    assert deployed.states() == ["running", "pending", "pending"]
    deployed.run("15m", step=60)
    deployed["west"].crash(1)
    deployed.exchange()
    assert deployed.states() == ["blocked", "failed", "failed"]


def test_one_promotion_serves_every_region(deployed):
    deployed.apply(command="two", maxParallel=2, spec={"update": {"canaries": 1}})
    deployed.run("1m")
    assert deployed.states() == ["running", "running", "pending"]
    deployed.ask("promote", "south")
    deployed.run("1m")
    assert deployed.commands() == [TWO] * 3


def test_aborting_one_region_lets_the_others_finish(deployed):
    deployed.apply(command="two", maxParallel=1)
    deployed.run("6s")
    deployed.ask("abort", "south", only="east")
    deployed.run("1m")
    assert deployed.states() == ["cancelled", "successful", "successful"]
    assert deployed.commands() == [ONE, TWO, TWO]


def test_an_unreachable_region_fails_no_other_and_catches_up_after_a_skip(deployed):
    deployed.apply(command="two", maxParallel=1)
    deployed.cut.add("west")
    deployed.run("1h", step=600)
    assert deployed.states(["east", "south"]) == ["blocked", "pending"]
    deployed.ask("skip", only="west")
    deployed.run("30s")
    assert (deployed.states(["east", "south"]), deployed.commands()[1]) == (["successful"] * 2, ONE)
    deployed.cut.clear()
    deployed.run("30s")
    assert (deployed.states(), deployed.commands()) == (["successful"] * 3, [TWO] * 3)


def test_a_region_that_catches_up_after_the_end_can_be_resumed_and_promoted(deployed):
    deployed.apply(command="two", skip=["west"], spec={"update": {"canaries": 1}})
    deployed.ask("pause", only="west")
    deployed.run("30s")
    deployed.ask("promote", only="east")
    deployed.ask("promote", only="south")
    deployed.run("30s")
    assert deployed.states() == ["successful", "pending", "successful"]
    for verb in ("resume", "promote"):
        deployed.ask(verb)
        deployed.run("30s")
    assert (deployed.states(), deployed.commands()) == (["successful"] * 3, [TWO] * 3)


def test_a_dropped_region_loses_the_service_only_once_the_rollout_has_succeeded(deployed):
    deployed.apply(command="crash", regions=["east", "west"])
    deployed.run("1m")
    assert deployed["south"].live()
    deployed.deploy(regions=["east", "west"])
    assert deployed["south"].service() is None
    deployed["south"].deploy()
    deployed.run("1m")
    assert deployed["south"].service()


def test_a_region_that_returns_after_a_delete_revives_nothing(deployed):
    deployed.cut.add("south")
    deployed.propose("west", None)
    deployed.run("6s")
    deployed.cut.clear()
    deployed.run("6s")
    for world in deployed.values():
        left = [name for name, kind in KINDS.items() if world.view.all(kind)]
        assert left == ["Node", "Federation", "NetworkPlan"]


def test_two_applies_at_once_end_on_one_spec_everywhere(deployed):
    deployed.cut.update(NAMES)
    deployed.apply("east", "from-east", regions=["east", "south"])
    deployed.apply("west", "from-west", maxParallel=1)
    deployed.cut.clear()
    deployed.run("1m")
    assert deployed.commands() == [{"from-west"}] * 3


def test_a_failure_also_undoes_what_a_superseded_rollout_left(deployed):
    deployed.apply(command="two", maxParallel=1)
    deployed.run("6s")
    deployed.apply(command="crash", regions=["south", "west", "east"], maxParallel=1)
    deployed.run("1m")
    assert deployed.commands() == [ONE] * 3


def test_a_rewound_region_adopts_what_it_had_reported(deployed):
    rewound = Regions()
    rewound.deploy()
    deployed.apply(command="two")
    deployed.run("1m")
    rewound["east"].hear(deployed.known("west"))
    assert (rewound.states(["east"]), rewound.commands()[0]) == (["successful"], TWO)
    progress = rewound.deployment("east").status.progress
    assert progress == deployed.deployment("east").status.progress > 0


def test_a_manifest_without_regions_does_not_drop_them_in_silence(deployed):
    with pytest.raises(NotAllowed, match="also runs in west, south"):
        deployed["east"].apply()
    deployed.deploy(regions=["east"])
    deployed["east"].deploy()
    assert deployed["east"].service().rollout.region is None


def test_a_global_service_rolls_across_regions(regions):
    regions["west"].add_node("node-2")
    regions.deploy(maxParallel=1, spec={"mode": "global"})
    assert [world.status().ready for world in regions.values()] == [1, 2, 1]


def test_a_failed_takeover_gives_a_region_its_own_service_back(regions):
    regions.deploy(regions=["east"])
    regions["east"].deploy(command="own", replicas=4)
    regions.apply(command="crash")
    regions.run("1m")
    service = regions["east"].service()
    assert (regions.commands()[0], service.spec.replicas) == ({"own"}, 4)
    assert service.rollout.region is None


@pytest.mark.parametrize("listed", [NAMES, NAMES[:2]])
def test_a_region_that_missed_a_delete_revives_nothing_under_a_later_plan(deployed, listed):
    deployed.cut.add("south")
    deployed.propose("east", None)
    deployed.run("6s")
    deployed.apply(command="crash", regions=listed, onFailure="fail-local")
    deployed.run("6s")
    deployed.cut.clear()
    deployed.run("30s")
    assert "one" not in deployed.commands()[2]


def test_an_aborted_undo_leaves_every_region_on_one_spec(deployed):
    deployed.deploy(maxParallel=1)
    deployed.deploy(command="two", maxParallel=1)
    deployed.propose("east", deployed.known("east").plan.previous, undo=True)
    deployed.run("9s")
    deployed.ask("abort")
    deployed.run("30s")
    assert deployed.commands() == [TWO] * 3


def test_a_region_rolls_back_to_a_success_that_it_had_not_heard_of(regions):
    regions.apply()
    regions.exchange()
    for world in regions.values():
        world.wait("6s")
    for name in ("east", "south"):
        regions["west"].hear(regions.known(name))
    assert regions.states() == ["blocked", "successful", "blocked"]
    regions.apply("west", "crash")
    regions.run("30s")
    assert regions.commands() == [ONE] * 3


def test_a_skipped_region_ends_when_all_the_others_have_failed(deployed):
    deployed.apply("west", "crash", skip=["east"])
    deployed.run("30s")
    assert (deployed.states(), deployed.commands()) == (["failed"] * 3, [ONE] * 3)


@pytest.mark.parametrize("min_healthy", ["0s", "5s"])
def test_a_successful_rollout_reports_every_replica_as_updated(regions, min_healthy):
    spec = {"replicas": 16, "update": {"minHealthy": min_healthy, "parallelism": 4}}
    for command in ("one", "two"):
        regions.deploy(command=command, spec=spec)
        reports = regions.known("east").ledger.reports
        assert [reports[name].progress for name in NAMES] == [16] * 3
