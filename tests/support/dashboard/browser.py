"""One Chromium for all of these tests. Each file joins the `browser` group to share it."""

import shlex
import shutil
import sys
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.dashboard.stand_in_api import TOKEN, StandIn, serving
from tests.support.programs import without_netlink

_TIMEOUT_MS = 60_000


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    """Not for the session: Playwright holds the thread's event loop, which async tests need."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not on the PATH")
    launcher = tmp_path_factory.mktemp("browser") / "chromium"
    command = shlex.join([sys.executable, "-P", without_netlink.__file__, program])
    launcher.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    launcher.chmod(0o755)
    expect.set_options(timeout=_TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=launcher, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, a breach of the policy, or a pop-up."""
    faults = []

    def note(message):
        # Refusals and dropped connections are logged too, and some tests cause them.
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    page = browser.new_page(viewport={"width": 1200, "height": 800})
    page.set_default_timeout(_TIMEOUT_MS)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", note)
    yield page
    page.context.close()
    assert faults == []


@pytest.fixture
def api():
    with serving(StandIn()) as api:
        yield api


@pytest.fixture
def visit(api, page):
    """Signs in to the stand-in, and opens a view once the page is live."""

    def open_view(view=""):
        page.goto(f"{api.url}/#token={quote(TOKEN)}")
        expect(page.get_by_role("status", name="Connection")).to_have_text("Live")
        if view:
            page.goto(f"{api.url}/#/{view}")

    return open_view
