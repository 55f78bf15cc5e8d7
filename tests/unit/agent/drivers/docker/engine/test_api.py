"""Choosing the version of the Engine's API."""

import pytest

from covey.agent.drivers.docker.engine.api import api_version


@pytest.mark.parametrize(
    ("oldest", "newest", "chosen"),
    [("1.12", "1.41", "1.41"), ("1.24", "1.50", "1.44"), ("1.48", "1.60", "1.48")],
)
def test_the_api_version_is_one_that_the_engine_has(oldest, newest, chosen):
    assert api_version({"MinAPIVersion": oldest, "ApiVersion": newest}) == chosen
