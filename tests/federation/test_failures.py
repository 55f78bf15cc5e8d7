"""What one region's failure does to the others."""

import pytest

from tests.federation.service import REGIONS, ended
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
