"""After a rollout that fails, every region is back on the last manifest that succeeded."""

from dataclasses import replace

import pytest

from covey.controllers.domain.regions import peering, plans
from covey.controllers.runtime.decision import Decision
from covey.schemas import Metadata
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.region import Region, RegionSpec
from tests.support.controllers.regions import KEY, NAMES, ONE, TWO, Regions, break_new_tasks
from tests.support.objects import manifest

NONE = set()


@pytest.mark.parametrize("failing", ["west", "south"])
def test_a_region_that_a_failed_rollout_added_loses_the_service(regions, failing):
    regions.deploy(regions=["east", "west"])
    break_new_tasks(regions[failing])
    regions.apply(
        command="two", regions=["south", "east", "west"], maxParallel=1, onFailure="fail-all"
    )
    regions.run("1m")
    assert (regions.commands(), regions["south"].service()) == ([ONE, ONE, NONE], None)
    assert "removed from this region" in regions.known("east").ledger.reports["south"].reason
    regions.deploy(command="two")
    assert regions.commands() == [TWO] * 3


def test_so_does_one_that_an_aborted_rollout_added_unless_it_halts_on_a_failure(regions):
    regions.deploy(regions=["east"])
    regions.apply(command="unready")
    regions.run("9s")
    regions.ask("abort")
    regions.run("30s")
    assert regions.commands() == [ONE, NONE, NONE]
    regions.apply(command="crash", spec={"update": {"onFailure": "halt"}}, onFailure="fail-local")
    regions.run("30s")
    assert all(world.service() for world in regions.values())


def test_a_new_service_stays_only_where_it_failed(regions):
    regions["west"].fleet.rejecting.add("node-1")
    regions.apply(maxParallel=1, onFailure="fail-all")
    regions.run("1m")
    assert [bool(world.service()) for world in regions.values()] == [False, True, False]
    assert regions["west"].status().health != "healthy"


def test_a_service_that_never_succeeded_everywhere_is_not_removed_by_a_later_abort(regions):
    regions["west"].fleet.rejecting.add("node-1")
    regions.apply(maxParallel=1)
    regions.run("30s")
    regions.apply(command="two", maxParallel=1)
    regions.ask("abort")
    regions.run("30s")
    assert regions["east"].live()


@pytest.mark.parametrize(
    ("first", "last"), [(NAMES, NAMES), (NAMES[:2], NAMES), (NAMES, NAMES[:2])]
)
def test_a_skipped_region_catches_up_although_the_next_rollout_fails(regions, first, last):
    regions.deploy(regions=first)
    regions.cut.add("south")
    regions.apply(command="two", skip=["south"])
    regions.run("30s")
    regions.apply(command="crash", regions=last, maxParallel=1)
    regions.run("30s")
    regions.cut.clear()
    regions.run("1m")
    assert regions.commands() == [TWO] * 3


def test_a_region_that_was_undone_alone_is_left_so_by_a_rollout_that_never_reaches_it(deployed):
    deployed.deploy(command="two")
    deployed["south"].rollout("undo")
    deployed.apply(command="crash", maxParallel=1)
    deployed.run("1m")
    assert deployed.commands() == [TWO, TWO, ONE]


@pytest.mark.parametrize("had_it", [True, False])
def test_a_failed_rollout_that_drops_a_region_undoes_what_a_superseded_one_left(regions, had_it):
    regions.deploy(regions=NAMES if had_it else NAMES[:2])
    regions.apply(command="two", regions=["south", "east", "west"], maxParallel=1, bake="1h")
    regions.run("9s")
    assert regions.commands()[2] == TWO
    regions.apply(command="crash", regions=NAMES[:2])
    regions.run("1m")
    assert regions.commands() == [ONE, ONE, ONE if had_it else NONE]


def across(command="one", **options):
    rules = {"regions": [{"name": name} for name in NAMES], "onFailure": "fail-all"}
    return manifest(task={"command": [command]}, multiregion=rules, **options)


@pytest.mark.parametrize("proved", [True, False])
def test_an_adopted_service_is_given_back_whole(regions, proved):
    west = regions["west"]
    west.apply(command="own" if proved else "unready", replicas=2, labels={"team": "west"})
    west.wait("30s")
    before = west.service()
    regions.propose("east", across("two", update={"minHealthy": "1m"}), adopt=True)
    regions.run("9s")
    regions.ask("abort")
    regions.run("1m")
    after = west.service()
    assert after.rollout.version > before.rollout.version
    assert (after.spec, after.metadata.labels) == (before.spec, {"team": "west"})
    assert after.rollout.region is None


def test_a_region_keeps_its_own_service_from_a_plan_that_may_not_adopt_it(regions):
    regions["west"].deploy(command="own")
    regions.propose("east", across(), skip=["west"])
    regions.run("1m")
    assert "--adopt" in regions.deployment("west").status.reason
    regions.propose("east", None)
    regions.run("30s")
    assert regions.commands() == [NONE, {"own"}, NONE]


def test_a_region_does_not_act_on_a_plan_whose_token_does_not_reach_it(deployed):
    deployed.propose("east", across("two"), skip=["south"], reach=("west",))
    deployed.run("1m")
    assert deployed.commands() == [TWO, TWO, ONE]
    assert "not made to reach south" in deployed.deployment("south").status.reason
    deployed.propose("east", None, reach=("west",))
    deployed.run("30s")
    assert deployed.commands() == [NONE, NONE, ONE]


def test_adopting_a_service_of_other_regions_neither_deletes_it_first_nor_returns_to_it():
    regions, other = Regions(), Regions()
    for command in ("one", "two"):
        regions.deploy(command=command, regions=["east"])
    other.apply("west", "own", regions=["west"])
    other.run("30s")
    regions["west"] = other["west"]
    uid, east = regions["west"].service().metadata.uid, regions["east"]
    options = {"adopt": True, "adopted": [regions.known("west")]}
    news = plans.propose(
        regions.known("east"), KEY, across("unready"), "east", east.moment, **options
    )
    east.request(lambda d: plans.store_federation(east.view, news, "east", d, east.moment))
    regions.run("9s")
    assert regions.commands()[1] == {"unready"}
    regions.ask("abort")
    regions.run("1m")
    assert regions.commands() == [TWO, {"own"}, NONE]
    assert regions["west"].service().metadata.uid == uid


def test_a_region_is_not_parted_from_until_it_has_deleted_what_it_should(deployed):
    east = deployed["east"]
    spec = RegionSpec(public_key="", address="", credentials="region/south")
    south = Region(metadata=Metadata(name="south"), spec=spec)

    def remove(**options):
        peering.remove_region(east.view, "east", south, decision := Decision(), **options)
        return [change.new for change in decision.changes] == [None]

    deployed.cut.add("south")
    deployed.propose("east", None)
    deployed.run("6s")
    with pytest.raises(NotAllowed, match=r"not confirmed that it deleted default/web.*--force"):
        remove()
    assert remove(force=True)
    deployed.cut.clear()
    deployed.run("6s")
    assert remove()


def without_replicas(wanted):
    return replace(wanted, spec=replace(wanted.spec, replicas=None))


def counts(regions):
    return [world.service().spec.replicas for world in regions.values()]


@pytest.mark.parametrize("command", ["one", "two", "crash"])
def test_a_manifest_without_replicas_keeps_each_regions_count(regions, command):
    regions.propose("east", across(replicas=2))
    regions.run("30s")
    regions["east"].scale(3), regions["west"].scale(0)
    regions.propose("west", without_replicas(across(command)))
    regions.run("1m")
    assert counts(regions) == [len(world.live()) for world in regions.values()] == [3, 0, 2]


def test_a_restart_keeps_the_counts_and_an_undo_after_it_goes_to_the_manifest_before(deployed):
    deployed.deploy(command="two")
    deployed["west"].scale(2)
    for _ in range(2):
        deployed.propose("east", deployed.known("east").plan.manifest, restart=True)
        deployed.run("1m")
    deployed.propose("east", deployed.known("east").plan.earlier, undo=True)
    deployed.run("1m")
    assert (deployed.commands(), counts(deployed)) == ([ONE] * 3, [1, 2, 1])


def test_a_region_that_is_scaled_up_from_nothing_while_blocked_still_tries_its_version(deployed):
    deployed["east"].scale(0)
    deployed.propose("east", without_replicas(across("two")))
    assert deployed.states(["east"]) == ["blocked"]
    deployed["east"].scale(1)
    deployed.run("1m")
    assert deployed.states() == ["successful"] * 3
    assert deployed["east"].deployment().proved


def test_a_restart_does_not_release_a_rollout_that_is_paused(deployed):
    deployed.apply(command="two", maxParallel=1)
    deployed.ask("pause", only="south")
    deployed.propose("east", deployed.known("east").plan.manifest, restart=True)
    deployed.run("1m")
    assert deployed.commands() == [TWO, TWO, ONE]


def test_a_skipped_region_keeps_a_multi_region_service_of_the_same_name_apart(regions):
    regions.cut.add("east")
    regions.apply("west", "own", regions=["west", "south"])
    regions.run("30s")
    regions.cut = {"west", "south"}
    for command in ("one", "two"):
        regions.apply(command=command, regions=["east", "west"], skip=["west"])
        regions.run("30s")
    regions.cut.clear()
    regions.run("30s")
    assert regions.commands() == [TWO, {"own"}, {"own"}]
    regions.cut = {"west", "south"}
    regions.propose("east", None)
    regions.cut.clear()
    regions.run("30s")
    assert regions.commands() == [NONE, {"own"}, {"own"}]


def test_a_rewound_region_remembers_that_its_success_was_untried(deployed):
    rewound = Regions()
    rewound.deploy()
    deployed.deploy(command="two", spec={"replicas": 0})
    rewound["east"].stopped.add("replicated-orchestrator")
    rewound["east"].hear(deployed.known("west"))
    status = rewound.deployment("east").status
    assert (status.state, status.untried) == ("successful", True)
