"""What one region's failure does to the others."""

import pytest

from tests.support.cluster.multiregion import REGIONS, ended
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("federation")


def fail_in_west(web, on_failure):
    """East finishes v2 and west fails at it. Returns what `apply` printed."""
    web.establish("v1")
    web.let_pass("v2", "east")
    web.let_fail("v2", "west")
    output = ended(web.start_apply("v2", maxParallel=1, onFailure=on_failure), code=3)
    assert "v2 is broken here" in output
    return output


def test_fail_remaining_fails_later_regions_and_unblock_keeps_the_earlier_ones(web):
    output = fail_in_west(web, "fail-remaining")
    assert f"covey rollout unblock {web.name}" in output
    web.wait_for("blocked", "failed", "failed")
    web.wait_on("v2", "v1", "v1")

    web.rollout("unblock", "--region", "south", "--detach")
    web.wait_for("successful", "failed", "failed")
    assert web.versions() == ("v2", "v1", "v1")


def test_fail_local_lets_the_rest_roll_on_and_abort_takes_them_back(web):
    output = fail_in_west(web, "fail-local")  # It has ended although south is still held.
    assert f"covey rollout abort {web.name}" in output
    web.wait_for("blocked", "failed", "running")
    web.let_pass("v2", "south")
    web.wait_for("blocked", "failed", "blocked")
    web.wait_on("v2", "v1", "v2")

    web.rollout("abort", "--region", "west")
    web.wait_for("cancelled", "failed", "cancelled")
    web.wait_on("v1", "v1", "v1")


def test_fail_all_ends_with_every_region_on_the_old_version_and_none_blocked(web):
    output = fail_in_west(web, "fail-all")
    assert "unblock" not in output
    web.wait_for("failed", "failed", "failed")
    web.wait_on("v1", "v1", "v1")
    for region in REGIONS:
        eventually(
            lambda region=region: (
                {each["status"]["state"] for each in web.deployments(region)}
                == {"successful", "failed"}
            )
        )


def test_a_region_that_the_rollout_added_says_why_it_failed_and_loses_the_service(web):
    web.let_pass("v1")
    web.cluster.covey("apply", "-f", web.file("v1", regions=["east"]))
    web.let_pass("v2", "east", "south")
    web.let_fail("v2", "west")
    output = ended(web.start_apply("v2", onFailure="fail-all"), code=3)
    assert "v2 is broken here" in output
    web.wait_on("v1", None, None)


def test_a_regions_own_service_is_adopted_only_when_asked_and_keeps_its_count(web):
    web.let_pass("v1"), web.let_pass("v2")
    own = web.file("v1", spec={"multiregion": None, "replicas": 2})
    web.cluster.covey("apply", "-f", own, "--region", "west")
    for verb in ("plan", "apply"):
        refused = web.cluster.covey(verb, "-f", web.file("v2"), check=False)
        assert (refused.returncode, "--adopt" in refused.stderr) == (1, True)
    assert web.versions() == (None, "v1", None)
    assert "updated" in web.cluster.covey("apply", "-f", web.file("v2"), "--adopt").stdout
    web.wait_on("v2", "v2", "v2")

    web.rollout("undo", "--only-region", "west")
    refused = web.rollout("restart", check=False)
    assert "does not have the last manifest in west" in refused.stderr
    web.cluster.covey("apply", "-f", web.file("v2"))
    web.rollout("restart")
    assert [len(web.running(region)) for region in REGIONS] == [1, 2, 1]
