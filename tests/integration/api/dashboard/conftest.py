from tests.support.dashboard.browser import api, browser, page, visit
