import pytest

from tests.scheduler.fleet import Fleet


@pytest.fixture
def fleet():
    return Fleet()
