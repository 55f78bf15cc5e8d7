"""The API's address, as a client is given it."""

import pytest

from covey.client import Client, ClientError
from tests.support.api.server import TOKEN


@pytest.mark.parametrize("url", ["127.0.0.1:7700", "http://", "http://[", "http://127.0.0.1:99999"])
def test_a_bad_url_is_explained(url):
    with pytest.raises(ClientError, match="is not an API's URL"):
        Client(url, TOKEN)
