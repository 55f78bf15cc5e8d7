"""What is said of a Redis that cannot hold the store."""

import re

import pytest

from covey.bus.store.requirements import ServerFacts, unmet_requirement


@pytest.mark.parametrize(
    ("info", "scripts_read_info", "words"),
    [
        ({"redis_version": "6.2.6"}, True, "Redis 7.0 or later, or Valkey, and this .* 6.2.6"),
        ({"redis_version": "7.4.0"}, False, "does not allow INFO in scripts"),
        ({"redis_version": "7.2.4", "server_mode": "sentinel"}, False, r"redis\+sentinel://"),
    ],
)
def test_each_shortcoming_is_named(info, scripts_read_info, words):
    assert re.search(words, unmet_requirement(ServerFacts(info, [], scripts_read_info)))


def test_a_version_is_compared_as_a_number():
    assert unmet_requirement(ServerFacts({"redis_version": "10.0.1"}, [], True)) is None
