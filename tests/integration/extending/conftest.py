from tests.support.extending.fixtures import (
    api,
    background,
    client,
    controllers,
    http,
    settings,
    start,
)

__all__ = ["api", "background", "client", "controllers", "http", "settings", "start"]
