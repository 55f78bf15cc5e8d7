import re
from urllib.parse import quote

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.dashboard.documents import service
from tests.support.dashboard.stand_in_api import TOKEN

pytestmark = pytest.mark.xdist_group("browser")


def test_only_the_dashboards_own_files_are_served_and_all_under_the_policy(api):
    with httpx2.Client(base_url=api.url, trust_env=False, verify=False) as http:
        for path in ("/", "/dashboard/views/logs.js", "/dashboard/icon.svg"):
            policy = http.get(path).raise_for_status().headers["Content-Security-Policy"]
            assert "default-src 'none'" in policy
            assert set(re.findall(r"'(.*?)'", policy)) == {"none", "self", "script"}
        for path in ("/dashboard/", "/dashboard/views", "/dashboard/%2e%2e/__init__.py"):
            assert http.get(path).status_code == 404


def test_signing_in_by_paste_or_link_leaves_the_token_in_no_address(api, page):
    api.put(service())
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    web = page.get_by_role("link", name="web")
    page.goto(api.url)
    for token, answer in [("wrong", "does not accept"), ("tökén…", "not a token")]:
        page.get_by_label("API token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(answer)).to_be_visible()
    page.get_by_label("API token").fill(f" {TOKEN} ")
    page.keyboard.press("Enter")
    expect(web).to_be_visible()

    page.get_by_role("button", name="Sign out").click()
    expect(web).to_have_count(0)
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0

    page.goto(f"{api.url}/#token={quote(TOKEN)}")
    expect(web).to_be_visible()
    assert page.evaluate("location.href") == f"{api.url}/"
    page.reload()
    expect(page.get_by_role("status", name="Connection")).to_have_text("Live")
    assert all(url.startswith(api.url) and "stand" not in url for url in fetched)
