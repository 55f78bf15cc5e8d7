import pytest

from tests.support.controllers.fleet import Fleet


@pytest.fixture
def fleet():
    return Fleet()
