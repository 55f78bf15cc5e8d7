"""The pages of jobs and runs."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from tests.support.dashboard.documents import NOW, deployment, job, run, service, task
from tests.support.dashboard.stand_in_api import refusal

pytestmark = pytest.mark.xdist_group("browser")

MARKUP = "<img src=x onerror=alert(1)>" + "w" * 100
NIGHTLY = {"schedule": {"cron": "30 2 * * *", "timeZone": "Europe/Berlin"}}


def task_of(run_name, slot, **status):
    return task(slot, run_name, spec={"attempt": {"job": "report"}}, kind="Run", **status)


def test_a_failed_job_leads_from_the_overview_to_its_run_and_its_output(api, page, visit):
    failure = {"slot": 2, "state": "failed", "reason": MARKUP, "task": "report-1-2-v1"}
    counts = {"total": 2, "succeeded": 1, "failed": 1, "slots": {"failed": ["2"]}}
    api.put(
        job("backup", NIGHTLY, next_firing=NOW + timedelta(hours=9.9)),
        job(spec=NIGHTLY, paused=True, last_run={"state": "failed", "reason": MARKUP}),
        run(command=[MARKUP], state="failed", reason=MARKUP, failures=[failure], **counts),
        task_of("report-1", 1, state="completed"),
        task_of("report-1", 2, state="failed", exitCode=1),
    )
    lines = [{"stream": "stderr", "text": "no such table", "at": None}]
    api.answers["logs"] = {"lines": lines, "cursor": "next", "more": False}
    page.set_viewport_size({"width": 360, "height": 700})
    visit()
    attention = page.get_by_role("region", name="Jobs that need attention")
    expect(attention.locator("p")).to_contain_text([MARKUP])
    attention.get_by_role("link", name="All jobs").click()
    expect(page.locator("tbody tr")).to_contain_text(["paused", "in 9h"])
    page.get_by_role("link", name="report").click()
    page.get_by_role("link", name="report-1").click()

    expect(page.get_by_role("region", name="Slots")).to_contain_text("1/2 succeeded1✕failedslot 2")
    expect(page.get_by_role("region", name="Failures")).to_contain_text(MARKUP)
    expect(page.get_by_role("region", name="Logs of report-1-2-v1")).to_contain_text(
        "no such table"
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="report-1-1-v1").click()
    page.locator(".trail").get_by_role("link", name="report-1").click()
    expect(page).to_have_url(f"{api.url}/#/runs/default/report-1")


def test_a_run_is_cancelled_and_retried_only_after_a_confirmation(api, page, visit):
    def press(name):
        page.get_by_role("region", name="Slots").get_by_role("button", name=name).first.click()
        page.get_by_role("dialog").get_by_role("button", name=name).click()

    api.put(job(), run(state="running"), run("report-2"))
    api.answers = {"cancel": refusal(409, "it has ended"), "retry": run("report-2")}
    visit("runs/default/report-1")
    expect(page.get_by_role("button", name="Retry")).to_be_disabled()
    press("Cancel")
    expect(page.get_by_text("Cancel was refused: it has ended")).to_be_visible()
    api.put(run(state="unknown"))
    press("Retry")
    expect(page.locator("h1")).to_have_text("report-2")
    assert [url.path for url in api.asked("retry")] == [
        "/v1/namespaces/default/runs/report-1/retry"
    ]


def test_a_gated_deployment_says_what_it_waits_for_and_shows_its_hook(api, page, visit):
    gated = {"gated": True, "hook": "web-d1-before"}
    api.put(service(), deployment(spec=gated, reason="waiting for db to be ready"))
    visit("services/default/web")
    rollout = page.get_by_role("region", name="Rollout")
    expect(rollout).to_contain_text("○waitingwaiting for db to be ready")
    expect(rollout).to_contain_text("It has not started.")
    api.put(run("web-d1-before", "web", "hook", state="running"))
    rollout.get_by_role("link", name="web-d1-before").click()
    expect(page.locator(".trail")).to_have_text("Services / default / web /")
