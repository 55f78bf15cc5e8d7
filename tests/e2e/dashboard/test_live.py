"""The dashboard on a real cluster."""

import pytest
from playwright.sync_api import expect

from tests.support.cli.command import job

pytestmark = pytest.mark.xdist_group("browser")


def _printing(text):
    return {"command": ["sh", "-c", 'echo "$0"; exec sleep 600', text]}


def test_a_canary_is_paused_promoted_and_undone_and_its_logs_are_read(cluster, page):
    def apply(text):
        task = _printing(text) | {"sidecars": {"helper": _printing("from the sidecar")}}
        update = {"canaries": 1, "minHealthy": "0s", "parallelism": 2}
        cluster.apply("shop", replicas=2, task=task, update=update)

    def press(name, confirm=False):
        rollout.get_by_role("button", name=name).click()
        if confirm:
            page.get_by_role("dialog").get_by_role("button", name=name).click()

    rollout, slots = page.get_by_role("region", name="Rollout"), page.locator(".slot")
    page.goto(f"{cluster.url}/#token={cluster.token}")
    expect(page.get_by_role("status", name="Connection")).to_have_text("Live")
    apply("<b>one</b>")
    expect(page.get_by_role("row", name="shop")).to_contain_text("healthy2/2")
    page.get_by_role("link", name="shop").click()
    expect(rollout).to_contain_text("successful")
    press("Undo", confirm=True)
    expect(rollout).to_contain_text("Undo was refused:")

    apply("two")
    expect(slots).to_have_text(["1✓v1✓v2", "2✓v1"])
    expect(rollout.locator(".badge")).to_contain_text("awaiting promotion")
    press("Pause")
    expect(rollout.locator(".badge")).to_contain_text("paused")
    press("Resume")
    expect(rollout.locator(".badge")).to_contain_text("awaiting promotion")
    press("Promote", confirm=True)
    expect(slots).to_have_text(["1✓v2", "2✓v2"])
    expect(rollout.locator(".badge")).to_contain_text("successful")
    press("Undo", confirm=True)
    expect(slots).to_have_text(["1✓v3", "2✓v3"])

    slots.first.click()
    timeline = page.get_by_role("region", name="Timeline").get_by_role("listitem")
    expect(timeline).to_contain_text(["created", "assigned to", "started", "ready"])
    expect(page.locator(".log .text")).to_have_text(["<b>one</b>"])
    page.get_by_role("button", name="helper").click()
    expect(page.locator(".log .text")).to_have_text(["from the sidecar"])


def test_a_job_is_paused_run_cancelled_and_retried(cluster, page):
    def press(name, confirm=False):
        page.get_by_role("button", name=name).first.click()
        if confirm:
            page.get_by_role("dialog").get_by_role("button", name=name).click()

    manifest = job("echo $COVEY_RUN; exec sleep 600", "report", schedule={"cron": "@yearly"})
    cluster.covey("apply", "-f", "-", input=manifest)
    page.goto(f"{cluster.url}/#token={cluster.token}")
    page.get_by_role("link", name="Jobs").click()
    page.get_by_role("link", name="report").click()
    about, state = page.get_by_role("region", name="Job"), page.locator(".heading .badge")
    press("Pause")
    expect(about.locator(".badge")).to_contain_text("paused")
    press("Resume")
    expect(about.locator(".badge")).to_have_count(0)

    press("Run now", confirm=True)
    expect(state).to_contain_text("running")
    first = page.locator("h1").inner_text()
    expect(page.locator(".log .text")).to_have_text([first])
    press("Cancel", confirm=True)
    expect(state).to_contain_text("cancelled")
    press("Retry", confirm=True)
    expect(page.locator(".facts")).to_contain_text(f"Retry of{first}")
    expect(state).to_contain_text("running")
