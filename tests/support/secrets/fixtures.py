"""The API's fixtures, with a key for secrets, and the command's."""

import pytest

from covey.api.settings import ApiSettings
from covey.bus.crypto.keyring import new_key
from tests.support.api.fixtures import TOKEN, api, client, controllers, http
from tests.support.cli.fixtures import covey, offline

__all__ = ["api", "client", "controllers", "covey", "http", "offline"]


@pytest.fixture
def settings(redis_server, nats_server, free_port):
    return ApiSettings(
        region="east",
        redis_url=redis_server.url,
        nats_url=nats_server.url,
        peer_url=nats_server.url,
        listen=f"127.0.0.1:{free_port()}",
        admin_token=TOKEN,
        secrets_key=new_key(),
    )
