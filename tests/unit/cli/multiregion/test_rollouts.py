"""What the command says of a multi-region rollout, and when it stops waiting for one."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from types import NoneType

import pytest

from covey.cli.multiregion import checks
from covey.cli.multiregion.lookup import is_overtaken, requested_deployment
from covey.cli.multiregion.rollout import affected_regions
from covey.cli.output import multiregion, plan
from covey.cli.wait.loop import Deadline, Failed, Pending, Succeeded
from covey.cli.wait.target import WaitTarget
from covey.schemas import Deployment, Metadata, Service
from covey.schemas import DeploymentState as State
from covey.schemas.api.core import Outcome
from covey.schemas.api.plan import Plan, RegionPlan, TaskCounts
from covey.schemas.api.regions import RegionalRollout, RegionRow, Verdict
from covey.schemas.manifest.reader.documents import read_manifests
from covey.schemas.objects.deployment import DeploymentSpec, DeploymentStatus, RolloutId
from covey.schemas.objects.federation import RegionReport
from covey.schemas.objects.service import Rollout
from tests.support.cli.command import manifest

ID = RolloutId(counter=2, origin="east", nonce="abc")
NOW = datetime.now(UTC)
COMMAND = WaitTarget(None, "default", "web", "", Deadline()).command
SILENT = {"reachable": False, "problem": "no answer", "last_heard": NOW - timedelta(hours=3)}


def row(name, state, report=None, **flags):
    said = RegionReport(state=State(state), at=NOW, version=2, **report or {})
    return RegionRow(name=name, state=State(state), report=said, **flags)


def rollout(*regions, verdict="open", **fields):
    usual = {"name": "web", "namespace": "default", "id": ID, "region": "east", "watched": True}
    return RegionalRollout(
        **usual | fields, verdict=Verdict(verdict), under_way=True, regions=regions
    )


def check(now, given=None):
    return checks.check_rollout(partial(checks.deployed, None), ID, given, now, COMMAND)


def spec(**fields):
    (read,) = read_manifests([("web.json", manifest(**fields).encode())])
    return read.spec


def test_a_silent_region_shows_the_age_of_its_report_and_how_to_go_on_without_it():
    now = rollout(row("east", "blocked"), row("west", "running", **SILENT), watched=False)
    text = multiregion.rollout_table(now, COMMAND)
    assert "Unreachable, last heard 3h ago: no answer." in text.splitlines()[2]
    assert "`covey rollout skip web west`" in text
    assert "watcher of east has no leader" in text
    assert checks.deployed("fail-all", now, COMMAND) is None


def test_a_pipe_gets_a_line_for_a_change_and_none_for_a_report_growing_older():
    west = row("west", "running", **SILENT)
    before = rollout(row("east", "running"), west)
    older = rollout(row("east", "running"), replace(west, last_heard=NOW - timedelta(days=3)))
    later = rollout(row("east", "blocked", {"progress": 3}), west)
    assert multiregion.changes(before, older, COMMAND) == []
    assert multiregion.changes(before, later, COMMAND) == ["east: blocked, version 2, 3 updated"]
    assert checks.marker(older) == checks.marker(before) != checks.marker(later)


def test_a_reason_cannot_act_on_the_terminal_or_add_a_row():
    text = multiregion.rollout_table(
        rollout(row("east", "failed", {"reason": "\x1b[2J\nx"})), COMMAND
    )
    assert "\x1b" not in text
    assert len(text.splitlines()) == 2


@pytest.mark.parametrize(
    ("on_failure", "advice"),
    [
        ("fail-remaining", "blocked in east. Keep"),
        ("fail-local", "blocked in east, south. Keep"),
        ("fail-all", "run `covey apply` again"),
        (None, "in east, south, unless the failure spreads"),
    ],
)
def test_a_failure_ends_the_wait_at_once_with_its_cause_and_the_next_command(on_failure, advice):
    west = row("west", "failed", {"reason": "It crashed."})
    now = rollout(row("east", "running"), west, row("south", "pending"), verdict="unsuccessful")
    result = checks.deployed(on_failure, now, COMMAND)
    text = result.text
    assert isinstance(result, Failed)
    assert "west failed: It crashed." in text
    assert advice in text
    assert ("`covey rollout unblock web`" in text) == (on_failure != "fail-all")


def test_canaries_end_the_wait_once_all_that_have_started_are_healthy():
    east = row("east", "running", {"awaiting_promotion": True})

    def deployed(*regions):
        return checks.deployed(None, rollout(*regions), COMMAND)

    assert deployed(east, row("west", "running")) is None
    assert deployed(replace(east, promoted=True)) is None
    result = deployed(east, row("west", "pending"))
    assert isinstance(result, Succeeded)
    assert "`covey rollout promote web`" in result.text


def test_success_names_a_region_that_was_left_out():
    west = row("west", "pending", skipped=True, **SILENT)
    now = rollout(row("east", "successful"), west, verdict="successful")
    assert checks.deployed(None, now, COMMAND) == Succeeded("deployed in east, without west")
    assert not checks.has_stragglers(now)


def test_no_skip_is_suggested_once_the_rollout_has_succeeded():
    now = rollout(row("east", "blocked", **SILENT), row("west", "successful"), verdict="successful")
    assert "skip" not in multiregion.rollout_table(now, COMMAND)


def test_another_rollout_ends_the_wait_as_a_failure():
    other = rollout(id=replace(ID, origin="west"))
    assert isinstance(check(rollout()), Pending)
    assert check(other) == Failed("superseded by another rollout, which began in west")
    assert check(replace(other, deleting=True)) == Failed("the service was deleted meanwhile")


@pytest.mark.parametrize(
    ("state", "rollback", "result"),
    [
        ("blocked", None, NoneType),
        ("cancelled", State.RUNNING, NoneType),
        ("cancelled", State.SUCCESSFUL, Succeeded),
        ("cancelled", None, Succeeded),
        ("cancelled", State.FAILED, Failed),
        ("successful", None, Failed),
    ],
)
def test_an_abort_waits_for_the_rollback_of_the_chosen_regions_alone(state, rollback, result):
    now = rollout(row("east", state, {"rollback": rollback}), row("west", "running"))
    assert isinstance(checks.aborted(["east"], now, COMMAND), result)


def test_an_unblock_is_about_the_blocked_regions_even_if_they_were_quick():
    before = rollout(row("east", "blocked"), row("west", "failed"), verdict="unsuccessful")
    after = replace(before, regions=(row("east", "successful"), row("west", "failed")))
    assert affected_regions(before, after, "unblock", None) == ["east"]
    assert checks.unblocked(["east"], before, COMMAND) is None
    assert isinstance(checks.unblocked(["east"], after, COMMAND), Succeeded)


def test_the_limit_is_the_deadline_plus_the_bake_and_there_is_none_while_paused():
    given = spec(update={"deadline": "1m"}, multiregion={"bake": "10s", "regions": [{"name": "a"}]})
    assert check(rollout(row("east", "running")), given).limit == 100
    assert check(rollout(row("east", "running", {"paused": True})), given).limit == math.inf


def deployment(name, minute, rollout=None, rolled_back_by=None):
    return Deployment(
        metadata=Metadata(name=name, created_at=NOW + timedelta(minutes=minute)),
        spec=DeploymentSpec(service="web", version=minute, rollout=rollout),
        status=DeploymentStatus(state=State.FAILED, progress_at=NOW, rolled_back_by=rolled_back_by),
    )


@pytest.mark.parametrize(
    ("current", "asked", "overtaken"),
    [("earlier", "earlier", False), ("rollback", "part", False), ("restart", "restart", True)],
)
def test_only_a_later_local_deployment_takes_the_place_of_the_rollout(current, asked, overtaken):
    known = [deployment("earlier", 1), deployment("part", 2, ID, rolled_back_by="rollback")]
    known += [deployment("rollback", 3), deployment("restart", 4)]
    service = Service(
        metadata=Metadata(name="web"), spec=spec(), rollout=Rollout(version=4, deployment=current)
    )
    assert requested_deployment(service, known) == asked
    assert is_overtaken(rollout(row("east", "failed")), service, known) is overtaken


def test_a_plan_has_a_row_for_each_region():
    east = Plan(
        name="web",
        namespace="default",
        outcome=Outcome.UPDATED,
        generation=1,
        next_version=2,
        tasks=TaskCounts(replace=3),
        desired=3,
        reached=3,
    )
    regions = (
        RegionPlan(region="east", forecast=east),
        RegionPlan(region="west", problem="no answer", last_heard=SILENT["last_heard"]),
        RegionPlan(region="south", loses_service=True),
    )
    (web,) = read_manifests([("web.json", manifest().encode())])
    rendered = plan.render(replace(east, regions=regions), web)
    lines = [" ".join(line.text.split()) for line in rendered]
    assert lines[2:4] == [
        "east updated 2 3 to replace",
        "west unknown - no answer; last heard 3h ago",
    ]
    assert lines[4].startswith("south dropped")


def test_skipping_a_region_that_no_manifest_lists_is_refused(offline):
    text = manifest(multiregion={"regions": [{"name": "east"}, {"name": "west"}]})
    result = offline("apply", "-f", "-", "--skip-region", "wset", input=text)
    assert result.code == 1
    assert '"wset"' in result.err
