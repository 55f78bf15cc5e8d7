"""Commands that act on every region, or on one."""

import pytest

from tests.support.cluster.multiregion import REGIONS
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("federation")


def test_promote_acts_on_one_region_or_on_all(web):
    web.establish("v1")
    web.let_pass("v2")
    web.store("v2", spec={"update": {"minHealthy": "0s", "canaries": 1}})
    web.wait_for("running", "running", "running")
    eventually(lambda: all(web.deployment(r)["status"]["awaitingPromotion"] for r in REGIONS))

    web.rollout("promote", "--only-region", "west", "--detach")
    web.wait_for("running", "blocked", "running")
    web.rollout("promote", "--region", "south")
    web.wait_for("successful", "successful", "successful")


def test_undo_and_delete_act_on_every_region_or_on_one(web):
    web.establish("v1")
    web.establish("v2")
    web.rollout("undo", "--region", "west")
    web.wait_on("v1", "v1", "v1")
    web.wait_for("successful", "successful", "successful")

    web.rollout("undo", "--only-region", "south")
    web.wait_on("v1", "v1", "v2")
    web.cluster.covey("delete", "service", web.name, "--only-region", "west")
    web.wait_on("v1", None, "v2")

    web.cluster.covey("apply", "-f", web.file("v1"))
    web.wait_on("v1", "v1", "v1")
    web.cluster.covey("delete", "service", web.name, "--region", "south")
    web.wait_on(None, None, None)


def test_a_dropped_region_loses_the_service_only_once_the_rollout_has_succeeded(web):
    web.establish("v1")
    [kept] = web.running("south")
    web.let_pass("v2", "east")
    web.store("v2", regions=["east", "west"])
    web.wait_for("blocked", "running", ...)
    assert [task["metadata"]["uid"] for task in web.running("south")] == [kept["metadata"]["uid"]]

    web.let_pass("v2", "west")
    web.wait_on("v2", "v2", None)
