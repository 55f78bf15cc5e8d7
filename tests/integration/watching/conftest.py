from tests.support.watching.fixtures import api, client, controllers, feed, gather, http, settings

__all__ = ["api", "client", "controllers", "feed", "gather", "http", "settings"]
