from tests.support.dashboard.fixtures import api, browser, page, visit

__all__ = ["api", "browser", "page", "visit"]
