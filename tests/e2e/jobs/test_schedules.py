"""The one test that waits for a real firing, which takes up to a minute."""

import pytest

from tests.support.cluster.runs import backdate, manifest
from tests.support.waiting import eventually


@pytest.mark.timeout(300)
def test_a_missing_image_fails_its_run_and_the_next_firing_uses_the_fix(
    cluster, busybox_image, registry
):
    def apply(image):
        task = {"image": image, "command": ["echo", "reported"]}
        job = manifest("Job", "report", task=task, schedule={"cron": "* * * * *"})
        cluster.covey("apply", "-f", "-", input=job)

    def run_that(state):
        runs = cluster.get("/v1/runs", job="report")["items"]
        return next((run for run in runs if run["status"]["state"] == state), None)

    apply(f"{registry.address}/missing:1")
    backdate(cluster.info["redis"], "report", minutes=1)
    failed = eventually(lambda: run_that("failed"), 120)
    assert "cannot pull" in failed["status"]["reason"]
    assert cluster.covey("status", "report", check=False).returncode == 3

    apply(busybox_image)
    succeeded = eventually(lambda: run_that("succeeded"), 150)
    assert succeeded["spec"]["trigger"] == "schedule"
    assert "reported" in cluster.covey("logs", succeeded["metadata"]["name"]).stdout
    assert cluster.covey("status", "report").returncode == 0
