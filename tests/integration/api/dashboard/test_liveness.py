import time

import pytest
from playwright.sync_api import expect

from covey.schemas.api.events import after_commit
from tests.support.dashboard.documents import node, service, task
from tests.support.dashboard.stand_in_api import refusal
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("browser")


def test_it_follows_from_the_list_and_lists_again_only_after_a_gap(api, page, visit):
    names = page.locator("tbody .name")
    api.put(node("a"))
    visit("nodes")
    assert api.asked("events")[0].query == f"after={after_commit(1, 1)}"
    api.put(node("b"))
    expect(names).to_have_text(["a", "b"])

    api.streams += 1
    api.delete(node("a"))
    api.put(node("c"))
    expect(names).to_have_text(["b", "c"])
    eventually(lambda: len(api.asked("events")) > 1)
    assert len(api.asked("nodes")) == 1

    api.delete(node("b"), announce=False)
    api.reset()
    expect(names).to_have_text(["c"])

    api.put(node("d"), announce=False)
    api.expire_positions()
    expect(names).to_have_text(["c", "d"])

    api.put(node("e"), truncated=True)
    expect(names).to_have_text(["c", "d", "e"])


def test_it_says_what_cannot_be_trusted_and_recovers(api, page, visit):
    connection, notices = page.get_by_role("status", name="Connection"), page.locator(".notices")
    health = page.locator("tbody .badge")
    api.put(service())
    visit()
    expect(health).to_have_text("✓healthy")

    api.answers["status"] = refusal(503, "Redis cannot be reached")
    expect(connection).to_have_text("Disconnected")
    expect(notices).to_contain_text("Redis cannot be reached. This page shows how things stood at")
    expect(health).to_have_text("?was healthy")

    # Losing a leader makes no event.
    api.put(service(health="unknown", reason="the status controller has no leader"), announce=False)
    api.leaderless = {"status"}
    api.answers = {"events": refusal(503, "NATS cannot be reached")}
    api.streams += 1
    expect(health).to_have_text("?unknown")
    expect(notices).to_contain_text("No leader for status.")
    expect(notices).to_contain_text("are not live. NATS cannot be reached.")
    expect(connection).to_have_text("Delayed")

    api.leaderless, api.answers = set(), {}
    api.put(service())
    expect(connection).to_have_text("Live")
    expect(notices).to_have_text("")


def test_a_feed_that_is_open_but_silent_is_noticed_and_replaced_by_lists(api, page, visit):
    api.put(service(replicas=1), task(1))
    page.clock.set_system_time(time.time())
    visit("services/default/web")
    api.put(task(1, ready=False), service(replicas=1, health="down"), announce=False)
    expect(page.locator(".heading")).to_contain_text("down")
    page.clock.set_system_time(time.time() + 600)
    expect(page.locator(".notices")).to_contain_text("The event feed is behind.")
    expect(page.get_by_role("link", name="Slot 1: not ready")).to_be_visible()


def test_a_page_that_lost_a_script_says_to_reload(api, page, visit):
    advice = page.get_by_text("reload the page")
    page.route("**/shell.js", lambda route: route.abort(), times=1)
    page.goto(api.url)
    expect(advice).to_be_visible()

    page.reload()
    visit()
    expect(advice).to_have_count(0)
