"""News moves things on the page, and must not move them from under a click."""

import time

import pytest
from playwright.sync_api import expect

from tests.support.dashboard.documents import service, task
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("browser")

BANNER = "No leader for reaper."


@pytest.fixture
def pressed_at(api, page, visit):
    """The page's stopped clock, while a slot is pressed and a banner is due above it."""
    api.put(service(replicas=1), task(1))
    now = time.time()
    page.clock.set_fixed_time(now)
    visit("services/default/web")
    page.get_by_role("link", name="Slot 1: ready").hover()
    page.mouse.down()
    api.leaderless = {"reaper"}
    return now


def test_a_click_reaches_what_was_pressed_though_news_came_meanwhile(api, page, pressed_at):
    # The page asks again only once it has had an answer, and the time to draw it.
    asked = len(api.asked("status"))
    eventually(lambda: len(api.asked("status")) >= asked + 2)
    page.mouse.up()
    expect(page.get_by_text(BANNER)).to_be_visible()
    expect(page.locator("h1")).to_have_text("web-1-v1")


def test_a_press_that_never_ends_does_not_freeze_the_page(page, pressed_at):
    page.clock.set_fixed_time(pressed_at + 3)
    expect(page.get_by_text(BANNER)).to_be_visible()
