import pytest

from covey.client import ClientError
from covey.client.paths import path_of
from covey.schemas import ServiceVersion


def test_a_kind_that_is_not_served_is_refused_in_words():
    with pytest.raises(ClientError, match="does not serve ServiceVersion objects"):
        path_of(ServiceVersion, "default", "web")
