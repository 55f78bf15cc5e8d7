from tests.support.access.fixtures import api, bearer, client, controllers, http, offline, settings

__all__ = ["api", "bearer", "client", "controllers", "http", "offline", "settings"]
