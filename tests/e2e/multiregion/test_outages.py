"""Regions whose whole control plane is frozen."""

import re

import pytest

from tests.support.cluster.multiregion import REGIONS
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("federation")


def row_of(region, output):
    return next(line for line in output.splitlines() if re.match(rf"\s*{region}\b", line))


def test_the_others_go_on_while_the_submitting_region_is_frozen(web):
    east = web.cluster.regions["east"]
    web.let_pass("v1", "east")
    web.store("v1", via="east", maxParallel=1)
    web.wait_for("blocked", "running", "pending")
    east.freeze()

    web.let_pass("v1")
    web.wait_for(..., "successful", "successful")
    east.thaw()
    web.wait_for("successful", "successful", "successful")


def test_an_unreachable_region_refuses_an_apply_until_it_is_skipped_and_then_catches_up(web):
    cluster = web.cluster
    web.establish("v1")
    before = [web.deployment(region)["metadata"]["uid"] for region in REGIONS]
    cluster.regions["west"].freeze()
    web.let_pass("v2")
    manifest = web.file("v2", maxParallel=1)

    refused = cluster.covey("apply", "-f", manifest, check=False)
    assert refused.returncode == 1
    assert "west" in refused.stderr
    assert "--skip-region" in refused.stderr
    assert [web.deployment(region)["metadata"]["uid"] for region in ("east", "south")] == before[
        ::2
    ]

    eventually(lambda: not cluster.peers()["west"])
    planned = cluster.covey("plan", "-f", manifest, check=False)
    assert re.search(r"west.*last heard \w+ ago", planned.stdout + planned.stderr)

    cluster.covey("apply", "-f", manifest, "--skip-region", "west")
    web.wait_for("successful", ..., "successful")
    cluster.regions["west"].thaw()
    web.wait_on("v2", "v2", "v2")
    # The refused apply left nothing in west either, although its question was waiting there.
    assert len(web.deployments("west")) <= 2


def test_a_region_lost_on_the_way_holds_up_those_behind_it_until_it_is_skipped(web):
    west, south = web.cluster.regions["west"], web.cluster.regions["south"]
    web.store("v1", maxParallel=1)
    web.wait_for("running", "pending", "pending")
    west.freeze()
    web.let_pass("v1")
    web.wait_for("blocked", ..., "pending")

    eventually(lambda: not south.peers()["west"])
    status = web.rollout("status", "--detach", "--region", "south").stdout
    assert re.search(r"last heard \w+ ago", row_of("west", status))
    assert "blocked" in row_of("east", status)
    assert (web.state("east"), web.state("south")) == ("blocked", "pending")

    web.rollout("skip", "west", "--region", "south")
    web.wait_for("successful", ..., "successful")
    west.thaw()
    web.wait_for("successful", "successful", "successful")
    web.wait_on("v1", "v1", "v1")
