from tests.support.dashboard.browser import browser, page
