"""Sentinel's URLs, and the default that follows from one."""

import pytest

from covey.bus.settings import ControlPlaneSettings
from covey.bus.store.client import Store
from covey.bus.store.sentinel import SentinelUrl
from covey.schemas import CoveyError


def test_a_sentinel_url_is_taken_apart():
    url = SentinelUrl.parse("rediss+sentinel://covey:p%40ss%2F@one,[::1]:5000/main")
    assert (url.sentinels, url.master, url.tls) == ([("one", 26379), ("::1", 5000)], "main", True)
    assert url.login == url.sentinel_login == {"username": "covey", "password": "p@ss/"}


@pytest.mark.parametrize(
    ("rest", "problem"),
    [
        (":hunter2@one:26379", "master's name"),
        (":hunter2/x@one:26379", "master's name"),
        (":hunter2@one:26379/main/0", "master's name"),
        (":hunter2@one:port/main", "HOST:PORT"),
        (":hunter2@one,/main", "HOST:PORT"),
        ("hunter2@one/main", "colon"),
        ("one/main?password=hunter2", "only option"),
    ],
)
def test_a_bad_sentinel_url_is_explained_without_its_password(rest, problem):
    with pytest.raises(CoveyError, match=problem) as raised:
        Store(f"redis+sentinel://{rest}")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "given", "replicas"),
    [
        ("redis://one", "", 0),
        ("redis+sentinel://one/covey", "", 1),
        ("REDISS+Sentinel://one/covey", "", 1),
        ("redis+sentinel://one/covey", "0", 0),
        ("redis+sentinel://one/covey", "2", 2),
    ],
)
def test_with_sentinel_the_default_waits_for_a_replica(monkeypatch, url, given, replicas):
    monkeypatch.setenv("COVEY_REDIS_REPLICAS", given)
    assert ControlPlaneSettings.load(redis_url=url).redis_replicas == replicas
    monkeypatch.setenv("COVEY_REDIS_URL", url)
    assert ControlPlaneSettings.load().redis_replicas == replicas
