from tests.support.secrets.fixtures import api, client, controllers, covey, http, offline, settings

__all__ = ["api", "client", "controllers", "covey", "http", "offline", "settings"]
