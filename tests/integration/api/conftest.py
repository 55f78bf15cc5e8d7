from tests.support.api.fixtures import api, client, controllers, http, settings

__all__ = ["api", "client", "controllers", "http", "settings"]
