import re

import pytest
from playwright.sync_api import expect

from covey.schemas.api.findings import AlarmType
from tests.support.dashboard.documents import (
    deployment,
    node,
    region_row,
    regional_rollout,
    service,
    task,
)
from tests.support.dashboard.stand_in_api import refusal

pytestmark = pytest.mark.xdist_group("browser")

HOSTILE = "<img src=x onerror=alert(1)></td><script>alert(2)</script>&amp;\"'" + "w" * 200
RETIRED = {"desired": "shutdown"}


def test_a_slot_shows_its_state_and_version_without_colour(api, page, visit):
    api.put(
        service(replicas=6, version=2),
        task(1),
        task(1, version=2, spec={"surge": True}, state="starting", ready=False),
        task(2, spec=RETIRED, state="stopped", ready=False),
        task(2, version=2),
        task(3, spec=RETIRED, lost=True),
        task(3, version=2, node=None, state="pending", ready=False),
        task(4, spec=RETIRED | {"gaveUp": True}, state="failed", ready=False),
        task(5, ready=False),
        task(7, spec=RETIRED),
        task(8, spec=RETIRED, state="stopped", ready=False),
        node(),
    )
    visit("services/default/web")
    cells = ["1✓v1◐v2", "2✓v2", "3?v1", "4⊘v1", "5▲v1", "6·", "7▼v1"]
    expect(page.locator(".slot")).to_have_text(cells)
    page.get_by_role("button", name="v2 2").click()
    expect(page.locator(".slot")).to_have_text(cells[:2])

    page.get_by_role("link", name="Nodes").click()
    # The six placed tasks that have not finished, the lost and the stopping one among them.
    expect(page.locator("tbody .count")).to_have_text(["1.5 of 4", "1.5Gi of 8Gi", "0 of 100Gi"])


def test_a_rollout_moves_across_regions_and_refusals_are_shown(api, page, visit):
    def press(name, confirm=False):
        page.get_by_role("button", name=name).click()
        if confirm:
            expect(page.get_by_role("dialog")).to_contain_text("This acts on east, west.")
            page.get_by_role("dialog").get_by_role("button", name=name).click()

    regions = page.get_by_role("list", name="Regions").get_by_role("listitem")
    outcome = page.get_by_role("region", name="Rollout").get_by_role("status")
    api.put(service(region="west"), deployment())
    api.answers["regions"] = regional_rollout(
        region_row("east", "running", {"awaitingPromotion": True}), region_row("west", "pending")
    )
    visit("services/default/web")
    expect(regions).to_contain_text(["awaiting promotion", "pending"])

    api.answers["regions"] = regional_rollout(
        region_row("east", "blocked", reachable=False, problem="it does not answer"),
        region_row("west", "running", {"version": 2, "progress": 1}),
    )
    api.answers["promote"] = refusal(409, "the canaries are not healthy")
    api.answers["pause"] = refusal(403, "the token is read-only")
    api.answers["undo"] = refusal(503, "Redis went away")
    press("Promote", confirm=True)
    expect(outcome).to_have_text("Promote was refused: the canaries are not healthy")
    expect(regions).to_contain_text(["it does not answer", "Version 2, 1 slot ready"])
    press("Pause")
    expect(outcome).to_have_text("Pause is not allowed with this token: the token is read-only")

    press("Undo")
    page.keyboard.press("Escape")
    press("Undo", confirm=True)
    expect(outcome).to_contain_text("Undo may or may not have happened. Redis went away.")
    assert [url.path for url in api.asked("undo")] == [
        "/v1/namespaces/default/services/web/regions/undo"
    ]


def test_a_confirmation_does_not_carry_over_to_a_newer_rollout(api, page, visit):
    api.put(service(), deployment())
    visit("services/default/web")
    page.get_by_role("button", name="Undo").click()
    api.put(deployment(version=2), service(version=2))
    expect(page.get_by_text("Version 2")).to_be_visible()
    page.get_by_role("dialog").get_by_role("button", name="Undo").click()
    expect(page.get_by_text("Nothing was done.")).to_be_visible()
    assert api.asked("undo") == []


def test_users_text_stays_text_and_fits_a_narrow_dark_window(api, page, visit):
    api.put(
        service(labels={"note": HOSTILE}, health="down", reason=HOSTILE),
        deployment(state="failed", reason=HOSTILE, failedTask="web-1-v1"),
        task(1, ready=False, reason=HOSTILE),
        task(2, state="failed", exitCode=1, reason=HOSTILE),
        node(labels={"note": HOSTILE}),
    )
    line = {"stream": "stderr", "text": f"\x1b[31m{HOSTILE}\u202e\x07", "at": None}
    api.answers = {
        "why": {"findings": [{"slot": 1, "text": HOSTILE, "task": "web-1-v1", "failures": []}]},
        "last-lines": {"stderr": HOSTILE},
        "logs": {"lines": [line], "cursor": "next", "more": False},
        "template": {"sidecars": {}},
    }
    page.set_viewport_size({"width": 360, "height": 700})
    visit()
    for view, places in [
        ("services", 1),
        ("services/default/web", 7),
        ("nodes", 1),
        ("nodes/node-1", 2),
        ("tasks", 1),
        ("tasks/default/web-2-v1", 4),
    ]:
        page.goto(f"{api.url}/#/{view}")
        expect(page.get_by_text(HOSTILE).nth(places - 1)).to_be_visible()
        expect(page.locator("main img, main script")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
    expect(page.locator(".log .text").first).to_have_text(f"{HOSTILE}\\u202e\\u0007")

    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")
    page.goto(f"{api.url}/#/tasks/%zz")
    expect(page.get_by_text("There is no such page.")).to_be_visible()


def test_one_lost_task_of_ten_thousand_is_found_by_keyboard(api, page, visit):
    def like(model, slot):
        metadata = model["metadata"] | {"name": f"web-{slot}-v1"}
        return model | {"metadata": metadata, "spec": model["spec"] | {"slot": slot}}

    def tab_to(target):
        for _ in range(10):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab does not reach {target}")

    ready = task(1)
    tasks = [like(ready, slot) for slot in range(1, 10_001)]
    api.put(service(replicas=10_000), *tasks, announce=False)
    visit()
    tab_to(page.get_by_role("link", name="web"))
    page.keyboard.press("Enter")
    slots = page.locator(".slot")
    expect(page.locator(".pager").first).to_contain_text("500 of 10,000")
    assert page.evaluate("document.all.length") < 5000

    tab_to(slots.first)
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    newer = task(1, version=2)
    api.put(*(like(newer, slot) for slot in range(1, 1001)), task(9876, lost=True))
    lost = page.locator(".chip", has_text="lost 1")
    expect(lost).to_be_visible()
    expect(page.locator(".chip", has_text="v2 1,000")).to_be_visible()
    expect(slots.nth(498)).to_be_focused()

    lost.press("Enter")
    expect(slots).to_have_count(1)
    tab_to(slots)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("web-9876-v1")

    page.get_by_role("link", name="Tasks", exact=True).press("Enter")
    expect(page.locator("h1")).to_have_text("Tasks")
    page.keyboard.type("/lost")
    expect(page.locator("tbody tr")).to_have_text([re.compile("web-9876-v1")])


def test_alarms_conditions_and_a_staged_task_are_shown(api, page, visit):
    full = node()
    full["status"]["conditions"] = [{"type": "disk-full", "message": "Free some space."}]
    staged = {"desired": "standby", "surge": True, "replaces": "uid-web-1-v1"}
    waiting = task(1, version=2, spec=staged, state="starting", ready=False, prepared=True)
    api.put(service(replicas=1, version=2, restarts=7), task(1), waiting, full)
    api.alarms = [{"type": "cloned", "message": f"Node n{n}: {HOSTILE}"} for n in range(3)]
    visit()
    expect(page.locator(".notices p")).to_contain_text([f"{HOSTILE} The same goes for 2 more"])
    row = page.get_by_role("row", name="web")
    expect(row.get_by_role("cell", name="7", exact=True)).to_be_visible()
    page.get_by_role("link", name="web").click()
    expect(page.locator(".slot")).to_have_text(["1✓v1◇v2"])
    expect(page.get_by_role("row", name="web-1-v2")).to_contain_text("staged")
    page.goto(f"{api.url}/#/nodes/node-1")
    expect(page.locator(".heading")).to_contain_text("disk-full")
    expect(page.get_by_text("Free some space.")).to_be_visible()


def test_every_type_of_alarm_has_a_banner(api, page, visit):
    api.alarms = [{"type": kind, "message": f"About {kind}."} for kind in AlarmType]
    visit()
    expect(page.locator(".notices p")).to_contain_text([each["message"] for each in api.alarms])


def test_a_failed_tasks_lines_are_fetched_or_their_absence_is_explained(api, page, visit):
    api.put(service(), deployment(state="failed", failedTask="web-1-v1"))
    visit("services/default/web")
    expect(page.get_by_text("The output of web-1-v1 is gone")).to_be_visible()
    api.answers["last-lines"] = {"stdout": "starting", "stderr": "boom\x07"}
    page.reload()
    expect(page.locator("pre.output")).to_have_text(["starting", "boom\\u0007"])
    assert len(api.asked("last-lines")) == 2
    assert {url.query for url in api.asked("why")} == {"output=false"}


def test_a_kind_without_a_page_is_listed_by_its_columns_as_text(api, page, visit):
    columns = [
        {"heading": "TEXT", "path": "spec.text"},
        {"heading": "PINNED", "path": "spec.pinned"},
        {"heading": "AUTHOR", "path": "spec.author.name"},
        {"heading": "EXTRA", "path": "spec.text", "wide": True},
    ]
    metadata = {"name": "hello", "namespace": "shop", "labels": {}}
    note = {"metadata": metadata, "spec": {"text": HOSTILE, "pinned": True, "author": None}}
    api.answers["kinds"] = {"items": [{"plural": "notes", "columns": columns}]}
    api.answers["notes"] = {"items": [note]}
    visit()
    page.get_by_role("navigation", name="Sections").get_by_role("link", name="More").click()
    expect(page.get_by_role("navigation", name="Other kinds")).to_have_text("Notes")
    headings = ["Name", "Text", "Pinned", "Author", "Labels", "Age"]
    expect(page.get_by_role("columnheader")).to_have_text(headings)
    expect(page.get_by_role("cell")).to_have_text(["shop/hello", HOSTILE, "yes", "", "", ""])
    page.reload()  # The address is now opened before the kinds are known.
    expect(page.get_by_role("cell").first).to_have_text("shop/hello")
    api.answers["notes"] = {"items": []}
    expect(page.get_by_text("There are no notes.")).to_be_visible()


def test_a_service_and_its_tasks_show_their_names_and_addresses(api, page, visit):
    def fact(name):
        return page.locator(f'dt:text-is("{name}") + dd')

    template = {"ports": {"http": {"publish": 80}}, "network": {"aliases": ["shop"]}}
    joined = task(1, network={"backend": "mesh", "address": "10.200.1.2", "private": {"sql": 5432}})
    joined["placement"]["ports"] = {"http": 20001, "sql": 20002}
    on_mesh = node()
    on_mesh["status"]["network"] = {"backend": "mesh"}
    api.put(service(task=template), joined, task(2), on_mesh)
    api.answers["web"] = {"spec": {"address": "10.204.0.7"}}
    visit("services/default/web")
    expect(fact("Names")).to_have_text("web, shop, web.default.covey")
    expect(fact("Address")).to_have_text("10.204.0.7")
    expect(fact("Published")).to_have_text("80/tcp to http")
    expect(fact("Not joined")).to_contain_text("1 from an earlier release")
    page.get_by_role("link", name="web-1-v1", exact=True).click()
    expect(fact("IP")).to_have_text("10.200.1.2")
    expect(fact("Ports")).to_have_text("http 20001")
    expect(fact("Private ports")).to_have_text("sql 5432")
